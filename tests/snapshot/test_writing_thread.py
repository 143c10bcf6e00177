"""The child of a large process leaves the writing to a thread. Its dump, and any failure, are the same."""

import os
import platform
import textwrap
from pathlib import Path

import pytest

import running
from dumps import Seen

LARGE = """
import contextlib, ctypes, fcntl, os, hprof, seccomp
BALLAST, ROWS = b"x" * (130 << 20), [str(number) for number in range(150_000)]
print(id(ROWS))
"""
SANITIZED = "san.so" in os.environ.get("LD_PRELOAD", "")
HAS_THREAD = (
    len(os.sched_getaffinity(0)) > 1 and not SANITIZED and platform.machine() in ("x86_64", "aarch64")
)


def said_by(folder, source):
    env = {"PYTHONPATH": Path(__file__).parent / "programs"}
    rows, *rest = running.python(folder, LARGE + textwrap.dedent(source), env=env).stdout.splitlines()
    return int(rows), rest


def assert_whole(folder, rows):
    assert len(Seen(folder / "heap.hpdump").edges(rows)) == 150_000


@pytest.mark.skipif(not HAS_THREAD, reason="the thread needs a second core, x86-64 or ARM, and no sanitizer")
def test_the_child_has_a_second_thread_and_its_dump_is_whole(tmp_path):
    source = """
        hprof.start()
        threads = 0
        for _ in range(50):  # on a busy machine, the child may have ended before the first look
            hprof.snapshot("heap.hpdump", sync=False, on_done=(ended := []).append)
            while not ended:
                for child in open(f"/proc/self/task/{os.getpid()}/children").read().split():
                    with contextlib.suppress(OSError):
                        threads = max(threads, len(os.listdir(f"/proc/{child}/task")))
            if threads > 1:
                break
        print(threads)
    """
    rows, said = said_by(tmp_path, source)
    assert said == ["2"]
    assert_whole(tmp_path, rows)


def test_a_filter_that_kills_for_the_thread_costs_only_that(tmp_path):
    source = """
        hprof.start()
        hprof.snapshot("heap.hpdump")  # imports what it needs
        seccomp.answer(["sched_getaffinity"], seccomp.KILL_PROCESS)
        hprof.snapshot("heap.hpdump")
        print(hprof.current().counters()["snapshot.in_process"])
    """
    rows, said = said_by(tmp_path, source)
    assert said == ["0"]
    assert_whole(tmp_path, rows)


@pytest.mark.parametrize("share", [0.3, 0.97])
def test_a_write_that_fails_ends_the_dump_with_its_cause(tmp_path, share):
    source = f"""
        ALLOW_SEALING, ADD_SEALS, SEAL_GROW = 2, 1033, 4  # not every build of Python has their names
        with open(ctypes.CDLL(None).memfd_create(b"dump", ALLOW_SEALING), "wb", buffering=0) as file:
            file.truncate(int(hprof.snapshot("heap.hpdump").size_bytes * {share}))
            fcntl.fcntl(file, ADD_SEALS, SEAL_GROW)
            try:
                hprof.snapshot(file)
            except hprof.DumpError as error:
                print(error)
    """
    [error] = said_by(tmp_path, source)[1]
    assert "Operation not permitted" in error


def test_a_filter_that_kills_only_the_walking_thread_ends_the_child(tmp_path):
    source = """
        hprof.start()
        hprof.snapshot("heap.hpdump")
        seccomp.answer(["ftruncate"], seccomp.KILL_THREAD)
        try:
            hprof.snapshot()
        except hprof.DumpError as error:
            print(error, flush=True)
        os._exit(0)
    """
    [error] = said_by(tmp_path, source)[1]
    assert "a seccomp filter killed" in error

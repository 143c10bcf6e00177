"""Seccomp filters, and memory that a fork leaves out."""

import functools
import sys
from pathlib import Path

import pytest

import running
from builds import FREE_THREADED
from dumps import Seen
from hprof.analysis.rss.breakdown import breakdown
from hprof.dumpfile.read import read

MIB = 1 << 20
DONTFORK, WIPEONFORK = 10, 18
PROGRAMS = Path(__file__).parent / "programs"
python = functools.partial(running.python, env={"PYTHONPATH": PROGRAMS})


def assert_whole(path, strings):
    """The dump has the program's strings, and accounts for their memory."""
    seen = Seen(path)
    counters = seen.contents.maps["counters"]
    assert (counters["walk.crashed_objects"], counters["walk.unreadable_objects"]) == (0, 0)
    assert len(seen.edges(strings)) == 40_000
    assert breakdown(seen.contents)["objects"] > 40_000 * 150
    content = path.read_bytes()
    assert content.rindex(b"\x93\xa7objects") < content.index(b"\x93\xa6spaces"), "the graph comes first"
    return seen


def test_a_service_that_is_killed_for_any_unusual_call_leaves_its_dumps(tmp_path):
    source = """
        import hprof
        strings = [f"{n:0100}" for n in range(40_000)]
        print(id(strings))
        hprof.snapshot("heap.hpdump")
        bytes(1 << 60)
    """
    command = [*running.HPROF, "run", "--set", "stacks.enabled=true", running.script(tmp_path, source)]
    done = running.run([sys.executable, PROGRAMS / "seccomp.py", *command], tmp_path, status=1)
    assert "MemoryError" in done.stderr
    (last,) = tmp_path.glob("hprof-dumps/*.memory_error.hpdump")
    for path in (tmp_path / "heap.hpdump", last):
        assert_whole(path, int(done.stdout))


@pytest.mark.parametrize(
    "action, forks, is_dumpable",
    [
        ("KILL_PROCESS", "ALLOW", True),
        ("KILL_THREAD", "ALLOW", False),
        ("KILL_PROCESS", "REFUSE", False),
        ("TRAP", "TRAP", True),
    ],
)
def test_a_filter_that_comes_after_the_start_costs_nothing(tmp_path, action, forks, is_dumpable):
    source = f"""
        import ctypes, os, hprof, seccomp
        file = open("heap.hpdump", "wb", buffering=0)
        profiler = hprof.start()
        strings = [f"{{n:0100}}" for n in range(40_000)]
        untouched = bytes(64 << 20)
        assert profiler.stack_sampler.sample()
        hprof.snapshot("before.hpdump")  # imports what it needs
        if not {is_dumpable}:  # as after a change of user, the process may not open its own memory in /proc
            ctypes.CDLL(None).prctl(4, ctypes.c_ulong(0))
            if os.geteuid() == 0:
                ctypes.CDLL(None).setfsuid(65534)
        seccomp.answer(["mincore", "process_vm_readv", "close_range", "setitimer"], seccomp.{action})
        seccomp.answer_forks(seccomp.{forks})
        [sample] = profiler.stack_sampler.sample()
        assert sample.stack[0].function == "<module>"
        handlers = lambda: [line for line in open("/proc/thread-self/status") if line[:4] in ("SigC", "SigB")]
        before = handlers()
        hprof.snapshot(file)
        assert handlers() == before
        print(id(strings))
    """
    seen = assert_whole(tmp_path / "heap.hpdump", int(python(tmp_path, source).stdout))
    assert seen.contents.maps["counters"]["snapshot.in_process"] == (forks != "ALLOW")
    if is_dumpable and not FREE_THREADED:  # where `bytes` writes to its pages
        assert max(size for _, size in seen.contents.maps["spaces"]["untouched"]) > 60 * MIB


def test_under_a_filter_shared_pages_are_not_taken_for_untouched_ones(tmp_path):
    source = """
        import ctypes, json, mmap, hprof, seccomp
        hprof.start()
        seccomp.answer(["reboot"], seccomp.REFUSE)
        shared = mmap.mmap(-1, 64 << 20)
        shared.write(b"x" * (16 << 20))
        hprof.snapshot("heap.hpdump")
        print(ctypes.addressof(ctypes.c_char.from_buffer(shared)))
    """
    address = int(python(tmp_path, source).stdout)
    assert dict(read(tmp_path / "heap.hpdump").maps["spaces"]["untouched"])[address] == 48 * MIB


def test_a_child_that_a_filter_kills_is_said_to_be(tmp_path):
    source = """
        import os, hprof, seccomp
        hprof.start()
        seccomp.answer(["write"], seccomp.KILL_PROCESS)
        try:
            hprof.snapshot("heap.hpdump")
        except hprof.DumpError as error:
            os.writev(1, [str(error).encode()])
    """
    assert "a seccomp filter killed" in python(tmp_path, source).stdout


def test_a_dump_that_is_cut_in_its_graph_still_tells_where_the_memory_is(tmp_path):
    source = """
        import contextlib, hprof
        hprof.start({"disk_budget": "2MiB"})
        strings = [f"{n:0100}" for n in range(300_000)]
        with contextlib.suppress(hprof.DumpError):
            hprof.snapshot()
    """
    python(tmp_path, source)
    (path,) = tmp_path.glob("hprof-dumps/*.manual.hpdump")
    contents = read(path)
    assert not contents.complete
    assert contents.maps["spaces"]["rss_bytes"] > 300_000 * 150


@pytest.mark.parametrize(
    "advice, much, sync", [(DONTFORK, False, False), (WIPEONFORK, False, True), (DONTFORK, True, False)]
)
def test_pages_that_a_fork_leaves_out_are_in_the_dump(tmp_path, advice, much, sync):
    source = f"""
        import ctypes, mmap, hprof
        strings = [f"{{n:0100}}" for n in range(40_000)]

        class Holder:  # malloc has the class, and the pools have its instances
            pass

        holders = [Holder() for _ in range(1000)]
        items = ctypes.c_size_t.from_address(id(strings) + object.__basicsize__ + 8).value
        marked = [id(Holder), id(holders[500]), items + 160_000]
        marked += [*map(id, strings[::20])] if {much} else []
        madvise = ctypes.CDLL(None).madvise
        for page in {{address & -mmap.PAGESIZE for address in marked}}:
            assert madvise(ctypes.c_void_p(page), mmap.PAGESIZE, {advice}) == 0
        hprof.snapshot("heap.hpdump", sync={sync})
        print(id(strings))
    """
    seen = assert_whole(tmp_path / "heap.hpdump", int(python(tmp_path, source).stdout))
    assert len(seen.instances("Holder")) == 1000
    assert seen.contents.maps["counters"]["snapshot.in_process"] == much
    assert not [row for row in seen.contents.maps["spaces"]["measured"] if "unreadable" in row["path"]]

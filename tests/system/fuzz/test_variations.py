"""Seeded variations of real files. HPROF_TEST_SEED starts from another seed, for a longer hunt."""

import os
import signal

import pytest

import running
from fuzzing import fuzz
from sample_heap import sample_heap

FIRST_SEED = int(os.environ.get("HPROF_TEST_SEED", 1000))
PROGRAM = """
    import os, signal, threading, time, zlib
    import hprof

    class Entry:
        def __init__(self, number):
            self.itself, self.body = self, bytes(5000 + number)

    hprof.start({"sampling": {"interval": "16KiB"}, "stacks": {"enabled": True}})
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()
    CACHE = {number: Entry(number) for number in range(500)}
    PACKERS = [zlib.compressobj() for _ in range(8)]
    Entry(2_000_000)
    time.sleep(1)
    hprof.snapshot("real.hpdump")
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    running.python(folder, PROGRAM, status=-signal.SIGKILL)
    return folder


def check(path, count):
    statuses = fuzz(path, FIRST_SEED, count)
    assert statuses[0] > count / 2 and statuses[2] > 0, (
        "the variations should both pass the reader and trip it"
    )


def test_a_handmade_dump(tmp_path):
    check(sample_heap().write(tmp_path / "sound.hpdump"), 600)


def test_a_real_dump(recorded):
    check(recorded / "real.hpdump", 30)


def test_a_real_recorder_file(recorded):
    (path,) = recorded.glob("hprof-dumps/*.hprec")
    check(path, 400)

"""Snapshots of free-threaded CPython, whose threads really run at the same time."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import running
from dumps import Seen, in_degree
from hprof.analysis.graph.graph import Reach

HERE = Path(__file__).parent
SNAPSHOTS = int(os.environ.get("HPROF_TEST_SNAPSHOTS", 40))


def assert_is_true(path):
    seen = Seen(path)
    counters = seen.contents.record("counters")
    assert seen.contents.maps["process"]["consistent"]
    assert (counters["walk.crashed_objects"], counters["walk.unreadable_objects"]) == (0, 0)
    tokens = seen.instances("Token")
    assert len(tokens) == 300
    nodes = [seen.node(each) for each in tokens]
    assert set(seen.graph.reach[nodes].tolist()) == {Reach.ROOTED}
    held_by_c = seen.graph.refcount[nodes] > in_degree(seen.graph)[nodes]
    assert held_by_c.sum() <= 16, "only a thread that waits for a lock in a call may have one"


@pytest.mark.timeout(60 + 4 * SNAPSHOTS)
@pytest.mark.parametrize(
    ("way", "count"), [("plain", SNAPSHOTS), ("tracking", SNAPSHOTS // 5), ("without a fork", SNAPSHOTS // 5)]
)
def test_each_is_whole_while_eight_threads_change_shared_containers(tmp_path, way, count):
    with subprocess.Popen(
        [sys.executable, HERE / "programs/bank.py", str(count), way],
        cwd=tmp_path,
        env=running.environment(PYTHONPATH=HERE.parents[1] / "snapshot/programs"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as program:
        try:
            for _ in range(count):
                path = tmp_path / program.stdout.readline().strip()
                program.send_signal(signal.SIGSTOP)  # or its threads would leave the test no core
                assert_is_true(path)
                path.unlink()
                program.send_signal(signal.SIGCONT)
                print(file=program.stdin, flush=True)
            assert program.wait() == 0
        finally:
            program.kill()


def test_no_kind_of_reference_count_passes_for_a_reference_from_c(tmp_path):
    source = """
        import ctypes, json, sys, threading, hprof

        def in_thread(work, stays=False):
            done = threading.Event()
            run = lambda: (work(), done.set(), stays and threading.Event().wait())
            (thread := threading.Thread(target=run, daemon=True)).start()
            done.wait() if stays else thread.join()

        class Deferred:
            def method(self):
                return 1

        KEPT = {"shared": [[1]], "deferred": Deferred, "function": Deferred.method}
        KEPT["code"] = in_thread.__code__
        KEPT["immortal"] = sys.intern("".join(["made ", "immortal"]))
        in_thread(lambda: KEPT.update(again=KEPT["shared"], instances=[Deferred() for _ in range(50)]), True)
        in_thread(lambda: KEPT.update(of_an_ended_thread=[2]))
        in_thread(lambda: KEPT.update(of_a_sleeper=[3], twice=[[4]] * 2), True)
        KEPT["twice"] = KEPT["twice"][0]  # its owner has yet to hear of the references that were dropped
        KEPT["held by C"] = [5]
        in_thread(lambda: ctypes.pythonapi.Py_IncRef(ctypes.py_object(KEPT["held by C"])))
        hprof.snapshot("heap.hpdump")
        print(json.dumps({name: id(each) for name, each in KEPT.items()}))
    """
    ids = json.loads(running.python(tmp_path, source).stdout)
    seen = Seen(tmp_path / "heap.hpdump")
    unexplained = seen.graph.refcount[:] > in_degree(seen.graph)
    assert [name for name, each in ids.items() if unexplained[seen.node(each)]] == ["held by C"]


def test_a_snapshot_waits_for_a_long_c_call(tmp_path):
    source = """
        import ctypes, os, threading, time, hprof
        reader, writer = os.pipe()
        attached = ctypes.PyDLL(None)  # its calls do not let the interpreter go on without the thread

        def call():
            attached.write(writer, b".", 1)
            attached.usleep(1_000_000)

        hprof.snapshot("imports.hpdump")
        threading.Thread(target=call).start()
        os.read(reader, 1)
        time.sleep(0.2)
        hprof.snapshot("heap.hpdump")
    """
    assert running.python(tmp_path, source).stderr == ""
    assert Seen(tmp_path / "heap.hpdump").contents.maps["process"]["consistent"]

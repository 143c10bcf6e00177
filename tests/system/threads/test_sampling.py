"""Sampling in free-threaded CPython, whose threads really run at the same time."""

import sys

import pytest

import hprof
import running


def test_the_gil_stays_off(tmp_path):
    source = """
        import sys, hprof
        hprof.current().configure({"tracking.enabled": True, "stacks.enabled": True})
        hprof.snapshot("heap.hpdump")
        hprof.load("heap.hpdump").report()
        print(sys._is_gil_enabled())
    """
    done = running.python(tmp_path, source, env={"HPROF": 1})
    assert (done.stdout, done.stderr) == ("False\n", "")
    assert hprof.load(tmp_path / "heap.hpdump").report()["process"]["python"] == sys.version.split()[0] + "t"


def test_it_starts_in_a_child_that_was_forked_beside_other_threads(tmp_path):
    source = """
        import os, threading
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        if os.fork() == 0:
            import hprof
            hprof.start({"tracking.enabled": True})
            hprof.snapshot("heap.hpdump")
            os._exit(0)
        assert os.wait()[1] == 0
    """
    running.python(tmp_path, source)
    assert hprof.load(tmp_path / "heap.hpdump").report()["complete"]


@pytest.mark.parametrize("tracking", [False, True])
def test_eight_threads_allocate_and_free_each_others_blocks(tmp_path, tracking):
    source = f"""
        import collections, threading, hprof
        profiler = hprof.start({{"sampling.interval": "4KiB", "tracking.enabled": {tracking}}})
        passed_on, kept, together = collections.deque(), [], threading.Barrier(8)

        def keep(number):
            kept.append(b"k" * (1000 + number % 2 - b"".__sizeof__()))

        def pass_on(number):
            passed_on.append([str(number), bytearray(number % 3000), {{number: None}}])
            passed_on.popleft()

        def work(name):
            together.wait()
            with hprof.label(worker=name):
                for number in range(2000):
                    keep(number), pass_on(number), pass_on(number)

        threads = [threading.Thread(target=work, args=[name]) for name in range(8)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        live = collections.Counter()
        for sample in profiler.sampler.samples():
            live[sample.stack and sample.stack[0].function, sample.labels] += sample.size * sample.weight
        for name in range(8):
            labels = (("worker", str(name)),)
            print(live["keep", labels], live["pass_on", labels])
    """
    done = running.python(tmp_path, source)
    figures = [tuple(map(float, line.split())) for line in done.stdout.splitlines()]
    assert figures == [(pytest.approx(2e6, rel=0.3), pytest.approx(0, abs=50_000))] * 8


@pytest.mark.parametrize(
    ("empty", "store"),
    [("[]", "SHARED.append(item)"), ("{}", "SHARED[id(item)] = item"), ("set()", "SHARED.add(item)")],
)
def test_the_line_that_stores_into_a_shared_container_is_named(tmp_path, empty, store):
    source = f"""
        import os, threading, hprof
        hprof.start({{"sampling.interval": "8KiB"}})
        SHARED = {empty}

        def work():
            for _ in range(1000):
                item = os.urandom(2000)
                {store}

        threads = [threading.Thread(target=work) for _ in range(4)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        hprof.snapshot("heap.hpdump")
    """
    running.python(tmp_path, source)
    suspect = hprof.load(tmp_path / "heap.hpdump").report()["suspects"][0]
    assert suspect["path"][1].startswith("SHARED") and suspect["stored_at"]["source"] == store

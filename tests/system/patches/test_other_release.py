"""A wheel does each of its jobs on another patch release than it was built on."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest

import hprof
from running import HPROF, environment, run, script
from running_out import RUN_OUT, assert_names_the_cause, oom_dumps, report_of, under_ulimit

HELD_EVERYWHERE = Path(__file__).parent / "programs" / "held_everywhere.py"


def check(python, folder, source):
    """Run a program that makes its own assertions."""
    assert run([python, script(folder, source)], folder).stderr == ""


def test_sampling(python, tmp_path):
    source = """
        import hprof

        def allocate():
            return [b"x" * (1000 - 33) + b"%d" % (n % 10) for n in range(20_000)]

        profiler = hprof.start({"sampling.interval": "16KiB"})
        kept = allocate()
        site = profiler.sampler.sites()[0]
        assert [frame[:3] for frame in site.stack] == [("allocate", __file__, 5), ("<module>", __file__, 8)]
        assert 17e6 < site.live_bytes < 23e6, site
        del kept
        assert profiler.sampler.live_bytes < 1e6
    """
    check(python, tmp_path, source)


def test_tracking(python, tmp_path):
    source = """
        import array, contextvars, gc, hprof

        makers = [lambda n: n + 0.5, lambda n: (n, n), lambda n: [n], lambda n: {n: n}, lambda n: slice(n),
                  lambda n: n + 100_000, lambda n: contextvars.copy_context()]

        def count_addresses_and_ids(maker):
            addresses, ids = array.array("Q", [0] * 100), array.array("Q", [0] * 100)
            for n in range(100):
                value = maker(n)
                addresses[n], ids[n] = id(value), tracker.id_of(value)
                del value
            return len(set(addresses)), len(set(ids))

        with hprof.start({"tracking.enabled": True}) as profiler:
            tracker = profiler.tracker
            for maker in makers:
                addresses, ids = count_addresses_and_ids(maker)
                assert addresses < 100 == ids, maker(0)  # no free list hides an object's death
                gc.collect()
        assert all([maker(n) for n in range(1000)] for maker in makers)
    """
    check(python, tmp_path, source)


def test_stack_samples(python, tmp_path):
    source = """
        import os, threading, time, hprof

        def rest():
            time.sleep(600)

        def seen():
            samples = profiler.sampler.samples(kind="stack")
            return {(each.thread_id, each.state, each.stack[0][:3]) for each in samples}

        thread = threading.Thread(target=rest, daemon=True)
        thread.start()
        profiler = hprof.start({"stacks.enabled": True})
        while (thread.native_id, "waiting", ("rest", __file__, 5)) not in seen():
            time.sleep(0.01)
        profiler.stack_sampler.sample()
        assert (os.getpid(), "python", ("<module>", __file__, 16)) in seen(), seen()
    """
    check(python, tmp_path, source)


@contextlib.contextmanager
def waiting(python, folder, how):
    """Gives the process, and its objects' ids by what holds them. It must end as if nothing had happened."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [python, HELD_EVERYWHERE, how]
    with subprocess.Popen(command, cwd=folder, env=environment(HPROF=1), text=True, **pipes) as process:
        try:
            yield process, json.loads(process.stdout.readline())
            assert (process.communicate(timeout=60), process.returncode) == (("", ""), 0)
        finally:
            process.kill()


@pytest.mark.parametrize("how", ["without the GIL", "with the GIL"])
def test_snapshot_by_pid(python, tmp_path, how):
    with waiting(python, tmp_path, how) as (process, ids):
        command = [*HPROF, "snapshot", str(process.pid), "-o", "heap.hpdump"]
        with subprocess.Popen(command, cwd=tmp_path, env=environment(), stderr=subprocess.PIPE) as asker:
            if how == "with the GIL":
                said = next((line for line in asker.stderr if b"GIL" in line), b"").decode()
                assert f"the main thread of process {process.pid} holds" in said
                print(file=process.stdin, flush=True)
            asker.communicate()
        assert asker.returncode == 0

    dump = hprof.load(tmp_path / "heap.hpdump")
    found = {each.id: each for each in dump.find("__main__.Holder")}
    assert found.keys() == set(ids.values())
    for place, address in ids.items():
        assert place in " ".join(found[address].path())
        assert found[address].retained_size > 5000
    assert "holding" in " ".join(found[ids["in_thread"]].path())
    suspect = dump.report()["suspects"][0]
    assert "HOARD" in " ".join(suspect["path"])
    assert suspect["sites"][0]["stack"][0]["file"] == str(HELD_EVERYWHERE)


def test_the_doctor_finds_its_objects(python, tmp_path):
    source = "from hprof.cli._checkup import probes; print(*probes.check_snapshot()[1:3])"
    assert run([python, "-c", source], tmp_path).stdout.startswith("ok ")


def test_an_out_of_memory_dump(python, tmp_path):
    command = under_ulimit("-v", 200, python, RUN_OUT, "large_blocks")
    run(command, tmp_path, env={"HPROF": 1}, status=None)
    assert_names_the_cause(report_of(oom_dumps(tmp_path)[-1]), "large_blocks")

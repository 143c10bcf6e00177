"""What a report says of the inherited pages that forked workers wrote to, against the kernel's figures."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import hprof
import running
from builds import FREED_AT_ONCE, with_gil_only
from cgroups import MadeUp
from hprof.dumpfile.recorder.reader import copied_bytes, recorder_facts
from hprof.report import text
from hprof.report.dump import account_of
from hprof.report.html import report as page
from hprof.report.story import story_of

MIB = 1 << 20
WORKERS = Path(__file__).parent / "programs/workers.py"
PROFILED = {"HPROF": 1, "HPROF_DUMP_AT_EXIT": True, **FREED_AT_ONCE}


def run(folder, *words):
    """The dump, and the kernel's figures."""
    done = running.run([sys.executable, WORKERS, *words], folder, env=PROFILED)
    return hprof.load(folder / "hprof-dumps"), json.loads(done.stdout or "{}")


@contextlib.contextmanager
def waiting(folder, *words, **variables):
    """Gives the parent and the workers' recorder files, once those show the copies."""
    command = [sys.executable, WORKERS, *words, "handler"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = running.environment(**PROFILED, **variables)
    with subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **pipes) as parent:
        try:
            pids = json.loads(parent.stdout.readline())["private"]
            run_id = next((folder / "hprof-dumps").iterdir()).name.partition(".")[0]
            recorders = [str(folder / f"hprof-dumps/{run_id}.{pid}.hprec") for pid in pids]
            running.wait_until(lambda: all(copied_bytes(each) > 28 * MIB for each in recorders))
            yield parent, recorders
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(parent.pid, signal.SIGKILL)


def copies(report):
    return [each for each in report["suspects"] if each["kind"] == "copied"]


def told(suspect):
    return (
        suspect["kind"],
        suspect["path"][suspect["holder_step"]].split()[0],
        suspect["sites"][0]["location"]["function"].partition(".<")[0],
    )


def private(kernel):
    return sum(kernel["private"].values())


@pytest.mark.parametrize(
    ("words", "holder", "function", "remedy"),
    [
        (["read"], ".rows", "make_row", "arrays"),
        (["collect", "pool"], ".tables", "make_tables", "gc_freeze"),
        (["buffer"], ".buffer", "make_buffer", "shared_memory"),
    ],
    ids=["reference counts", "the collector, in a pool", "writes to a buffer"],
)
def test_the_owner_is_named_and_its_remedy_saves_what_it_promises(tmp_path, words, holder, function, remedy):
    dump, kernel = run(tmp_path, *words)
    report = dump.report()
    first, advice = report["suspects"][0], report["advice"][0]
    assert told(first) == ("copied", holder, function) and copies(report) == [first]
    assert 0.7 * private(kernel) < first["retained_bytes"] < private(kernel)
    assert (advice["kind"], advice["path"]) == (remedy, first["path"])
    assert report["deaths"] == [] and len(list(tmp_path.glob("*/*.hpdump"))) == 1

    assert report["merged"]["rss_bytes"] == pytest.approx(kernel["total"], rel=0.08)
    assert sum(each["rss_bytes"] for each in report["processes"]) > 1.25 * kernel["total"]
    story = story_of(account_of(dump))
    found = {str(row.pid): row.sharing.private_bytes for row in story.processes if row.sharing}
    assert found == pytest.approx(kernel["private"], abs=4 * MIB)
    for view in (text.render(story, brief=True), page.render(dump).replace("&#x27;", "'")):
        assert first["summary"] in view and all(f"pid {pid} has" in view for pid in found)

    (tmp_path / "fixed").mkdir()
    fixed, after = run(tmp_path / "fixed", *words, "fixed")
    assert private(kernel) - private(after) > 0.8 * advice["saving_bytes"]
    assert copies(fixed.report()) == []


def test_what_each_process_makes_after_the_fork_is_no_copy(tmp_path):
    dump, kernel = run(tmp_path, "allocate")
    assert private(kernel) > 50 * MIB and copies(dump.report()) == []
    assert dump.report()["merged"]["rss_bytes"] == pytest.approx(kernel["total"], rel=0.08)


def test_what_workers_allocate_in_inherited_holes_is_no_copy(tmp_path):
    dump, kernel = run(tmp_path, "refill")
    assert private(kernel) > 50 * MIB and copies(dump.report()) == []


def test_a_leak_goes_before_larger_copies_which_a_snapshot_does_not_hide(tmp_path):
    report = run(tmp_path, "read", "snapshot", "leak")[0].report()
    first, [copied] = report["suspects"][0], copies(report)
    assert first["growth"]["growing"] and first["sites"][0]["location"]["function"] == "leak"
    assert told(copied) == ("copied", ".rows", "make_row")
    assert first["retained_bytes"] < 50 * MIB < copied["retained_bytes"] < 62 * MIB


def test_what_the_parent_leaves_to_its_only_worker_is_no_copy(tmp_path):
    report = run(tmp_path, "leave")[0].report()
    assert len(report["processes"]) == 2 and copies(report) == []


def test_workers_without_a_page_map_have_a_figure_and_their_successors_do_not_add_to_it(tmp_path):
    report = run(tmp_path, "read", "undumpable", "twice")[0].report()
    first = report["suspects"][0]
    assert len(report["processes"]) == 5 and report["merged"]["rss_bytes"] < 150 * MIB
    assert (first["kind"], first["path"]) == ("copied", [])
    assert first["retained_bytes"] == pytest.approx(62 * MIB, rel=0.15)
    assert first["sites"][0]["location"]["function"] == "make_row"


@with_gil_only("a long C call does not keep a worker from answering")
def test_after_a_worker_that_does_not_answer_a_pool_waits_for_no_other(tmp_path):
    program = """
import ctypes, multiprocessing, os, sys, time
import hprof
from hprof.dumpfile.recorder.reader import copied_bytes

def work(_):
    for at in range(0, len(BUFFER), 4096):
        BUFFER[at] = 1
    while copied_bytes(hprof.current().recorder.path) < 18 << 20:
        time.sleep(0.02)
    with_gil = ctypes.PyDLL(None)
    with_gil.write(writer, b".", 1)
    with_gil.sleep(100)

BUFFER, waits = bytearray(b"x") * (24 << 20), []
reader, writer = os.pipe()
sys.addaudithook(lambda event, _: event == "socket.bind" and waits.append(event))
with multiprocessing.get_context("fork").Pool(3) as pool:
    pool.map_async(work, range(3), 1)
    for _ in range(3):
        os.read(reader, 1)
print(len(waits))
"""
    done = running.run([sys.executable, "-c", program], tmp_path, env=PROFILED)
    assert 0 < int(done.stdout) < 3
    assert len(list(tmp_path.glob("hprof-dumps/*.hprec"))) == 3


def test_workers_that_leave_at_their_parents_signal_keep_their_files_and_have_not_died(tmp_path):
    with waiting(tmp_path, "read") as (parent, recorders):
        parent.communicate(b"\n")
    report = hprof.load(tmp_path / "hprof-dumps").report()
    assert told(report["suspects"][0]) == ("copied", ".rows", "make_row") and report["deaths"] == []
    alone = hprof.load(recorders[0]).report()["suspects"][0]
    assert (alone["kind"], alone["sites"][0]["location"]["function"]) == ("copied", "make_row")
    assert alone["retained_bytes"] == pytest.approx(31 * MIB, rel=0.15)

    for recorder in recorders:  # the table of pages is at the end
        with open(recorder, "r+b") as file:
            file.seek(-64 << 10, os.SEEK_END)
            file.write(random.Random(0).randbytes(64 << 10))
    [damaged] = copies(hprof.load(tmp_path / "hprof-dumps").report())
    assert damaged["path"] == [] and damaged["retained_bytes"] > 56 * MIB


def test_copies_that_fill_a_container_are_the_cause_of_the_deaths(tmp_path):
    system = MadeUp(tmp_path)
    system.join("/")
    system.group("/", 130, anon=60)
    with waiting(tmp_path, "read", MADE_UP_PROC=system.proc) as (_, recorders):
        system.group("/", 130, anon=120)
        running.wait_until(lambda: has_whole_dump(tmp_path))
        system.group("/", 130, anon=129)
        running.wait_until(lambda: all(recorder_facts(each)["used_bytes"] > 128 * MIB for each in recorders))
    running.wait_until(lambda: all(recorder_facts(each)["reason"] == "killed" for each in recorders))
    report = hprof.load(tmp_path / "hprof-dumps").report()
    assert told(report["suspects"][0]) == ("copied", ".rows", "make_row")
    assert report["deaths"][0]["memory"] and report["deaths"][0]["cause"].startswith("workers' copies of")
    assert report["deaths"][0]["path"] == report["suspects"][0]["path"]


def has_whole_dump(folder):
    with contextlib.suppress(hprof.Error):
        return any(hprof.load(path).record("end") for path in folder.glob("*/*.near_limit.hpdump"))

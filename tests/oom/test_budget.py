"""Whoever writes into the output folder, it stays within the budget, and the dump that matters finds room."""

import contextlib
import os
import tempfile
import textwrap
import threading
from pathlib import Path

import pytest

from cgroups import MadeUp
from hprof.dumpfile import names
from hprof.system.output_folder import own_files
from running import python
from running_out import MIB, oom_dumps, program, report_of

OLD_RUN = "20200101-000000-abcd"
# The limit is 48 MiB above what is in use, and the guard ends the process after one dump.
RUN_OUT = """
def run_out(objects=0):
    HOARD.extend([number] for number in range(objects))
    used = profiler.guard.usage().rss_bytes
    oom = {"limit": used + 48 * MIB, "threshold": (used + 16 * MIB) / (used + 48 * MIB), "action": "exit"}
    profiler.configure({"oom": oom | {"enabled": True}})
    while True:
        HOARD.append(b"x" * (MIB // 4))
"""


def run(folder, budget, body, status=3):
    start = f"start(enabled=False).configure({{'disk_budget': {budget}}})\n"
    done = program(folder, RUN_OUT + start + textwrap.dedent(body), status=status)
    assert "Traceback" not in done.stderr
    return done


def old_file(folder, name, size, age=0):
    folder.mkdir(exist_ok=True)
    with open(folder / name, "wb") as file:
        file.truncate(size)
    os.utime(folder / name, (age, age))
    return folder / name


@contextlib.contextmanager
def sizes_seen(folder):
    """Listing takes time, so only a total that two listings agree on was ever true."""
    totals, enough = [0], threading.Event()

    def watch():
        while not enough.wait(0.002):
            first, second = ({file.path: file.size for file in own_files(str(folder))} for _ in range(2))
            totals.append(sum(min(size, second.get(path, 0)) for path, size in first.items()))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield totals
    finally:
        enough.set()
        watcher.join()


def test_the_oldest_files_give_way_before_a_dump_is_written(tmp_path):
    folder = tmp_path / "hprof-dumps"
    old = [old_file(folder, names.dump_name(OLD_RUN, 1, "manual", n), MIB, age=n) for n in range(1, 19)]
    with sizes_seen(folder) as totals:
        run(tmp_path, 20 * MIB, "run_out(100_000)")
    assert max(totals) <= 20 * MIB and sum(file.size for file in own_files(str(folder))) > 17 * MIB
    assert old[-1].exists() and not old[0].exists()
    assert report_of(*oom_dumps(tmp_path))["complete"]


def test_a_dump_is_cut_at_the_budget(tmp_path):
    assert "cut short" in run(tmp_path, MIB + MIB // 2, "run_out(100_000)").stderr
    assert 0 < sum(file.size for file in own_files(str(tmp_path / "hprof-dumps"))) <= MIB + MIB // 2
    assert not report_of(*oom_dumps(tmp_path))["complete"]


def test_workers_recorders_leave_room_for_the_dump(tmp_path):
    body = """
        (reader, writer), (leaving, staying) = os.pipe(), os.pipe()
        for _ in range(40):
            if os.fork() == 0:
                profiler.recorder.path
                os.write(writer, b".")
                os.close(staying), os.close(1), os.close(2)
                os.read(leaving, 1)
                os._exit(0)
        for _ in range(40):
            os.read(reader, 1)
        sizes = [entry.stat().st_size for entry in os.scandir("hprof-dumps")]
        print(len(sizes), sum(sizes), flush=True)
        run_out(100_000)
    """
    done = run(tmp_path, 32 * MIB, body)
    count, size = map(int, done.stdout.split())
    assert 30 <= count < 41 and size <= 8 * MIB and "disk_budget has no room" in done.stderr
    assert report_of(*oom_dumps(tmp_path))["complete"]


def test_processes_that_dump_at_once_share_the_budget(tmp_path):
    body = """
        for _ in range(6):
            if os.fork() == 0:
                for _ in range(2):
                    try:
                        profiler.snapshot()
                    except hprof.DumpError as error:
                        assert "disk_budget" in str(error)
                os._exit(0)
        assert [os.wait()[1] for _ in range(6)] == [0] * 6
    """
    with sizes_seen(tmp_path / "hprof-dumps") as totals:
        run(tmp_path, 5 * MIB, body, status=0)
    assert 2 * MIB < max(totals) <= 5 * MIB


def test_a_whole_dump_gives_way_only_to_a_whole_one(tmp_path):
    run(tmp_path, 64 * MIB, "run_out()")
    [first] = oom_dumps(tmp_path)
    budget = os.path.getsize(first) * 7 // 4

    assert "cut short" in run(tmp_path, budget, "run_out(300_000)").stderr
    [cut] = set(oom_dumps(tmp_path)) - {first}
    assert report_of(first)["complete"] and report_of(cut)["sites"]

    assert "cut short" not in run(tmp_path, budget, "run_out()").stderr
    [last] = oom_dumps(tmp_path)
    assert last not in (first, cut) and report_of(last)["complete"]


def test_a_whole_dump_that_fills_the_budget_does_not_hide_a_later_death(tmp_path):
    run(tmp_path, 64 * MIB, "run_out()")
    [first] = oom_dumps(tmp_path)
    run(tmp_path, os.path.getsize(first) + 1000, "run_out(300_000)")
    [last] = oom_dumps(tmp_path)
    assert last != first and report_of(last)["sites"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's files")
@pytest.mark.parametrize(("mode", "are_deleted"), [(0o777, True), (0o1777, False)])
def test_another_users_old_files_do_not_block_the_dump(tmp_path, mode, are_deleted):
    with tempfile.TemporaryDirectory() as name:  # others can't reach tmp_path
        folder = Path(name)
        folder.chmod(mode)
        body = f"""
            profiler.configure({{"output_dir": {name!r}}})
            for name in {[names.recorder_name(OLD_RUN, 1), names.dump_name(OLD_RUN, 1, "near_limit")]}:
                with open(os.path.join({name!r}, name), "wb") as file:
                    file.truncate(16 * MIB), os.chmod(file.name, 0o600)
                os.utime(file.name, (0, 0))
            os.setuid(65534)
            run_out()
        """
        run(tmp_path, 16 * MIB, body)
        files = own_files(name)
        [dump] = [file for file in files if file.name.run != OLD_RUN and file.name.is_out_of_memory]
        assert report_of(dump.path)["complete"]
        assert sum(file.name.run == OLD_RUN for file in files) == (0 if are_deleted else 2)


@pytest.mark.parametrize(
    ("settings", "is_said"),
    [
        ({"oom.limit": "12GiB"}, True),
        ({"oom.limit": "6GiB"}, False),
        ({"oom.limit": "12GiB", "disk_budget": "2GiB"}, False),
        ({"oom.limit": "auto"}, True),
    ],
)
def test_the_start_says_if_the_default_budget_would_cut_a_dump_at_the_limit(tmp_path, settings, is_said):
    system = MadeUp(tmp_path / "system")
    system.join("/job")
    system.group("/job", limit=12 * 1024 if settings["oom.limit"] == "auto" else 64 * 1024)
    source = f"""
        import os, hprof
        from hprof.system import cgroups
        cgroups.PROC = {str(system.proc)!r}
        hprof.start({settings}).configure({{"oom.max_dumps": 2}})
        if os.fork():
            os.wait()
    """
    said = python(tmp_path, source).stderr
    assert said.count("may take 3.0 GiB, and would be cut short") == said.count("\n") == is_said

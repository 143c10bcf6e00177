"""Which run, process and files a folder's report tells of."""

import pytest

import hprof
from handmade import START_NS, HandmadeHeap
from hprof.analysis.account.folder import read_folder
from hprof.dumpfile import names
from hprof.report import text
from hprof.report.dump import account_of
from hprof.report.story import story_of

OLD, NEW = "20300101-000000-00000000", "20300101-000001-00000000"
MIB = 1 << 20


def leave(
    folder, pid, reason, *, run=NEW, rss=50, live=10, at=1, limit=None, complete=True, name=None, **facts
):
    """Leave one file. A recorder's reasons are "killed" and "running"; both are read by their content."""
    heap = HandmadeHeap(
        pid=pid,
        run=run,
        reason=reason,
        rss_bytes=rss * MIB,
        used_bytes=rss * MIB,
        limit_bytes=limit and limit * MIB,
        time_ns=START_NS + at * 10**9,
        **facts,
    )
    heap.site(heap.stack(("work", "app.py", 3)), live * MIB, live_error=3)
    if reason in ("killed", "running"):
        name = names.recorder_name(run, pid)
    else:
        heap.root(heap.add("module", name="app"), "app")
    return str(heap.write(folder / (name or names.dump_name(run, pid, reason, at)), complete))


@pytest.mark.parametrize(("reason", "pid"), [("memory_error", 1), ("manual", 2), ("killed", 2)])
def test_the_newest_run_leads_unless_an_older_one_ran_out_of_memory(tmp_path, reason, pid):
    leave(tmp_path, 1, reason, run=OLD, rss=900)
    leave(tmp_path, 2, "exit")
    report = hprof.load(tmp_path).report()
    assert ([row["pid"] for row in report["processes"]], report["older_runs"]) == ([pid], pid - 1)
    assert any("ended with 50 MiB: see that with --pid 2" in note for note in report["notes"]) == (pid == 1)


def test_a_run_or_a_pid_can_be_asked_for(tmp_path):
    leave(tmp_path, 1, "exit", run=OLD)
    leave(tmp_path, 2, "exit", rss=500)
    leave(tmp_path, 3, "exit")
    assert read_folder(tmp_path, run=OLD).leader.pid == 1
    assert read_folder(tmp_path, pids=[1]).leader.pid == 1
    assert [process.pid for process in read_folder(tmp_path, pids=[3]).run.processes] == [3, 2]
    with pytest.raises(hprof.DumpError, match="nothing of process 9: its newest run has 2, 3"):
        read_folder(tmp_path, pids=[9])


@pytest.mark.parametrize(
    ("reason", "rss", "limit", "chosen"),
    [
        ("exit", 150, None, 1),
        ("exit", 250, None, 2),
        ("memory_error", 20, None, 2),
        ("near_limit", 20, None, 2),
        ("killed", 150, None, 1),
        ("killed", 45, 50, 2),
        ("killed", 20, 1000, 1),
    ],
)
def test_which_process_is_told_of(tmp_path, reason, rss, limit, chosen):
    leave(tmp_path, 1, "exit", rss=200)
    leave(tmp_path, 2, reason, rss=rss, limit=limit)
    assert [process.pid for process in read_folder(tmp_path).run.processes] == [chosen, 3 - chosen]


def test_an_out_of_memory_dump_comes_before_later_ones_and_joins_its_recorder(tmp_path):
    leave(tmp_path, 1, "near_limit", at=1)
    telling = leave(tmp_path, 1, "near_limit", at=2)
    leave(tmp_path, 1, "near_limit", at=3, complete=False)
    leave(tmp_path, 1, "manual", at=4)
    recorder = leave(tmp_path, 1, "killed", at=5, limit=52)
    process = read_folder(tmp_path).leader
    assert (process.dump.path, process.recorder.path, process.reason) == (telling, recorder, "killed")
    assert len(process.files) == 5


@pytest.mark.parametrize(("live_at_exit", "reason"), [(5, "peak"), (90, "exit")])
def test_the_peak_is_told_of_only_if_most_of_it_was_freed(tmp_path, live_at_exit, reason):
    leave(tmp_path, 1, "peak", live=100, at=1)
    leave(tmp_path, 1, "exit", live=live_at_exit, at=2)
    assert read_folder(tmp_path).leader.reason == reason


def test_workers_are_merged(tmp_path):
    for pid in range(1, 5):
        leave(tmp_path, pid, "exit", rss=10 * pid, live=pid)
    summary = hprof.load(tmp_path).report()
    assert [row["pid"] for row in summary["processes"]] == [4, 3, 2, 1]
    assert summary["merged"]["rss_bytes"] == 100 * MIB
    (site,) = summary["merged"]["sites"]
    assert (site["live_bytes"], site["live_error"]) == (10 * MIB, 6)
    assert "in all 4 processes\n    10 MiB  app.py:3 in work" in text.render(
        story_of(account_of(hprof.load(tmp_path)))
    )


def test_a_dump_that_the_user_named_is_placed_by_its_content(tmp_path):
    leave(tmp_path, 1, "exit", run=OLD)
    leave(tmp_path, 2, "manual", at=1, name="z.hpdump")
    later = leave(tmp_path, 2, "manual", at=2, name="a.hpdump")
    assert read_folder(tmp_path).leader.dump.path == later


def test_an_unreadable_file_is_named_and_the_next_best_is_used(tmp_path):
    good = leave(tmp_path, 1, "exit")
    (tmp_path / names.dump_name(NEW, 1, "near_limit")).touch()
    run = read_folder(tmp_path)
    assert run.leader.dump.path == good
    assert hprof.load(tmp_path).report()["notes"][-1].endswith("near_limit.hpdump is empty.")


def test_a_folder_with_nothing_to_read_says_why(tmp_path):
    (tmp_path / "hprof-dumps").mkdir()
    with pytest.raises(
        hprof.DumpError, match=r"holds no \.hpdump or \.hprec file: did you mean .*hprof-dumps"
    ):
        read_folder(tmp_path)
    (tmp_path / names.dump_name(OLD, 1, "exit")).write_text("some other program's file")
    with pytest.raises(hprof.DumpError, match="is not an hprof dump"):
        read_folder(tmp_path)


@pytest.mark.parametrize(("rss", "at_limit"), [(84, False), (85, True)])
def test_the_choice_of_a_process_and_the_verdict_agree_on_a_death_at_the_limit(tmp_path, rss, at_limit):
    leave(tmp_path, 1, "killed", rss=rss, limit=100)
    assert read_folder(tmp_path).leader.ending.is_short_of_memory == at_limit
    assert ("near its limit" in hprof.load(tmp_path).report()["verdict"]) == at_limit


@pytest.mark.parametrize(("evidence", "deaths"), [({}, 0), ({"oom_kills": None}, 1)])
def test_a_child_is_a_death_only_if_its_file_would_have_told_of_its_parents_signal(
    tmp_path, evidence, deaths
):
    leave(tmp_path, 1, "exit", at=100)
    leave(tmp_path, 2, "killed", rss=20, parent_pid=1, **evidence)
    assert len(hprof.load(tmp_path).report()["deaths"]) == deaths


@pytest.mark.parametrize(
    ("share", "is_outlived", "how"),
    [(99, True, "out_of_memory"), (99, False, "unknown"), (90, True, "unknown")],
)
def test_a_kill_that_nobody_saw_needs_a_full_container_and_a_heartbeat_that_stopped(
    tmp_path, share, is_outlived, how
):
    leave(tmp_path, 1, "killed", run=OLD, rss=share, limit=100, limit_kind="cgroup")
    if is_outlived:
        leave(tmp_path, 1, "running", at=9, start_ns=START_NS + 5 * 10**9)
    report = hprof.load(tmp_path).report()
    assert (report["process"]["rss_bytes"], report["ending"]["how"]) == (share * MIB, how)


@pytest.mark.parametrize(
    ("step_ms", "sizes", "growth"),
    [
        (50, [20] * 6, ""),
        (50, [20, 20, 40, 60, 80, 90], "grew by 70 MiB"),
        (1000, [20, 90, 90, 90, 90, 90], "steady"),
        (1000, [20, 20, 20, 20, 90, 90], "grew by 70 MiB"),
        (1000, range(20, 54, 2), "growing 2.0 MiB/s"),
    ],
)
def test_a_worker_is_called_steady_only_if_its_timeline_shows_that(tmp_path, step_ms, sizes, growth):
    leave(tmp_path, 1, "exit")
    heap = HandmadeHeap(pid=2, run=NEW, reason="exit")
    for number, rss in enumerate(sizes):
        heap.row("timeline", time_ns=START_NS + number * step_ms * 10**6, rss_bytes=rss * MIB)
    heap.write(tmp_path / names.dump_name(NEW, 2, "exit"))
    rows = story_of(account_of(hprof.load(tmp_path))).processes
    assert {row.pid: row.growth for row in rows} == {1: "", 2: growth}

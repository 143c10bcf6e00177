"""The account of real runs: how they ended, which process leads, and what the text and the JSON say of it."""

import contextlib
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import hprof
import released
import running
from hprof.report import text
from hprof.report.dump import account_of, open_folder
from hprof.report.story import story_of
from running_out import MIB, program

STORIES = Path(__file__).parent / "programs/stories.py"


def run(folder, *words, status=0, **settings):
    """As a service runs: nobody watches it end."""
    variables = {f"HPROF_{key.upper()}": value for key, value in settings.items()}
    running.run([sys.executable, STORIES, *words], folder, env={"HPROF": 1, **variables}, status=status)


def supervise(folder, *words, status=0):
    return running.hprof(folder, "run", STORIES, *words, status=status).stderr


@contextlib.contextmanager
def living(folder, *words, **variables):
    env, pipe = running.environment(HPROF=1, **variables), subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, STORIES, *words], cwd=folder, env=env, stdin=pipe, stdout=pipe
    ) as one:
        one.stdout.readline()
        yield one


def told(folder, name="hprof-dumps", **choice):
    """The story, its JSON and its text."""
    story = story_of(account_of(open_folder(folder / name, **choice)))
    words = text.render(story)
    assert words.startswith(f"hprof: {story.report['verdict']}\n")
    assert all(note in words for note in story.report["notes"])
    return story, story.report, words


def ending(how, signal=None, exit_status=None):
    return {"how": how, "signal": signal, "exit_status": exit_status}


def holder(report):
    return report["suspects"][0]["path"][1]


def test_a_death_leads_after_a_restart_and_its_owners_are_from_before(tmp_path):
    run(tmp_path, "killed", 80, oom_limit="50MiB", status=-9)
    with living(tmp_path, "idle") as restarted:
        story, report, words = told(tmp_path)
        assert told(tmp_path, pids=[restarted.pid])[1]["ending"] == ending("running")
    assert (report["reason"], report["ending"]) == ("killed", ending("signal", 9))
    assert re.search(r"killed at \d+ MiB, past the configured limit of 50 MiB, by SIGKILL from itself", words)
    assert report["peak"]["rss_bytes"] > 80 * MIB and holder(report) == "LEAK (list)"
    assert "of the process then" in words and "did not fit" not in words
    assert re.match(r"The owners are from an earlier dump at 4\d MiB", report["notes"][0])
    assert f"(pid {restarted.pid}) is running" in report["notes"][1]
    assert [mark.is_fatal for mark in story.marks if "owners" in mark.label or mark.is_fatal] == [False, True]
    assert [(each["count"], each["cause"]) for each in report["deaths"]] == [(1, "stories → LEAK")]


def test_a_copy_of_a_living_process_is_last_seen_and_only_the_original_shows_a_death(tmp_path):
    with living(tmp_path, "waits", "40", HPROF_OOM_LIMIT="58MiB") as process:
        shutil.copytree(tmp_path / "hprof-dumps", tmp_path / "copy")
        process.kill()
    for name, deaths in (("copy", 0), ("hprof-dumps", 1)):
        _, report, words = told(tmp_path, name)
        assert (report["ending"], len(report["deaths"])) == (ending("unknown"), deaths)
        assert "was last seen at" in report["verdict"] and "killed" not in words


@pytest.mark.parametrize("at_exit", [True, False])
def test_a_caught_error_does_not_hide_a_later_leak(tmp_path, at_exit):
    run(tmp_path, "survived_error", dump_at_exit=at_exit)
    _, report, words = told(tmp_path)
    assert (report["ending"], report["deaths"]) == (ending("exited"), [])
    assert report["suspects"][0]["retained_bytes"] == pytest.approx(40 * MIB, rel=0.01 if at_exit else 0.5)
    assert "into.append" in words and ("LEAK (list)" in words) == at_exit
    assert "survived one MemoryError, which was caught" in words and "ran out" not in words
    assert "did not fit" not in words


@pytest.mark.parametrize(("name", "own_status"), [("fatal_error", None), ("fatal_error_in_a_worker", 1)])
def test_an_error_that_is_not_caught_is_a_death(tmp_path, name, own_status):
    run(tmp_path, name, status=0 if own_status else 1)
    _, report, words = told(tmp_path)
    assert (report["reason"], report["ending"]) == ("memory_error", ending("out_of_memory", None, own_status))
    assert report["deaths"][0]["count"] == 1 and "did not fit" in words and "survived" not in words


def test_what_hprof_run_saw_stays_with_the_files(tmp_path):
    assert "and exit status 3." in supervise(tmp_path, "exits", 3, status=3)
    (dump,) = tmp_path.glob("hprof-dumps/*")
    assert hprof.load(dump).report()["ending"] == ending("exited", exit_status=3)
    command = [*running.HPROF, "run", "-o", "crash", STORIES, "waits", "10"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=tmp_path, env=running.environment(), **pipes) as supervisor:
        supervisor.stdout.readline()
        supervisor.send_signal(signal.SIGSEGV)
        assert b"was ended by SIGSEGV" in supervisor.stderr.read()
    story, report, words = told(tmp_path, "crash")
    assert (report["ending"], story.state.words) == (ending("signal", 11), "ended by SIGSEGV")
    assert report["deaths"][0]["cause"] == "SIGSEGV" and "killed" not in words


def test_children_that_their_parent_kills_are_no_deaths(tmp_path):
    run(tmp_path, "killed_children", dump_at_exit=True)
    _, report, _ = told(tmp_path)
    assert (len(report["processes"]), report["deaths"], holder(report)) == (1, [], "LEAK (list)")


def test_a_spawned_worker_that_its_pool_ends_is_named_and_is_no_death(tmp_path):
    run(tmp_path, "terminated_pool")
    _, report, _ = told(tmp_path)
    assert re.match(r"stories.py \[SpawnPoolWorker-1\] .* by SIGTERM from its parent", report["verdict"])
    assert report["deaths"] == []


def test_the_worker_that_grows_leads_under_its_own_name(tmp_path):
    run(tmp_path, "smaller_worker_leaks", dump_at_exit=True, sampling_interval="64KiB")
    story, report, _ = told(tmp_path)
    worker, parent = (row for row in story.processes if row.suspect)
    assert report["verdict"].startswith(f"stories.py [indexer] (pid {worker.pid}) ended with")
    assert (holder(report), report["suspects"][0]["pid"]) == ("LEAK (list)", worker.pid)
    assert worker.growth.startswith("growing") and worker.suspect == "24 MiB in stories → LEAK"
    assert (parent.name, parent.suspect) == ("stories.py", "80 MiB in stories → MODEL")
    assert not parent.growth.startswith("growing")


def test_a_line_with_many_callers_has_all_its_bytes(tmp_path):
    run(tmp_path, "many_callers", dump_at_exit=True, sampling_interval="16KiB")
    story, report, words = told(tmp_path)
    lists = [each["sites"] for each in (report["suspects"][0], report["processes"][0], report["merged"])]
    for sites in (*lists, story.lines, story.suspects[0].lines):
        of_line = [site for site in sites if (site["location"] or {}).get("function", "").endswith("audit")]
        assert len(of_line) < 100
        assert sum(site["live_bytes"] for site in of_line) == pytest.approx(50e6, rel=0.04)
    assert re.search(r"allocated .* in many_callers.audit .* 4[6-9] MiB", words)


def test_a_run_that_passes_a_soft_limit_is_told_to_its_end(tmp_path):
    run(tmp_path, "passes_a_limit", dump_at_exit=True, oom_limit="60MiB")
    story, report, words = told(tmp_path)
    assert (report["reason"], report["ending"], report["failed_request"]) == ("exit", ending("exited"), None)
    assert "It passed the configured limit of 60 MiB" in words and "did not fit" not in words
    assert story.marks[-1].label == "exited" and not any(mark.is_fatal for mark in story.marks)
    assert max(point["rss_bytes"] for point in report["timeline"]) > 70 * MIB


def test_a_dump_from_near_the_limit_tells_of_a_peak_that_is_gone(tmp_path):
    run(tmp_path, "frees_its_peak", dump_at_exit=True, oom_limit="70MiB")
    _, report, _ = told(tmp_path)
    assert re.search(r"peaked near \d+ MiB, and ended with", report["verdict"])
    assert report["peak"]["rss_bytes"] > 70 * MIB and holder(report) == "LEAK (list)"


def test_a_crash_loop_is_counted_by_cause_even_where_one_line_feeds_two_owners(tmp_path):
    for into in ("LEAK", "LEAK", "OTHER"):
        run(tmp_path, "killed", 30, into, oom_limit="45MiB", status=-9)
    run(tmp_path, "killed", 1, "LEAK", "SIGSEGV", status=-11)
    _, report, words = told(tmp_path)
    causes = [(each["count"], each["cause"], len(each["processes"])) for each in report["deaths"]]
    assert causes == [(2, "stories → LEAK", 2), (1, "stories → OTHER", 1), (1, "SIGSEGV", 1)]
    assert "4 deaths, 2 of them by stories → LEAK" in words and holder(report) == "OTHER (list)"


CONTAINER = """
import signal, subprocess
from cgroups import MadeUp
system = MadeUp(os.getcwd())
system.join("/job")
folder = system.group("/job", limit=200, anon=20)
cgroups.PROC = str(system.proc)
(folder / "memory.events").write_text("oom_kill 0\\n")
"""


def test_a_child_that_is_not_python_and_fills_the_container_is_named(tmp_path):
    body = """
start()
with subprocess.Popen(["dd", "if=/dev/zero", "bs=120M", "count=1"], stdout=subprocess.PIPE) as child:
    child.stdout.read(1)
    (folder / "cgroup.procs").write_text(f"{os.getpid()}\\n{child.pid}\\n")
    system.group("/job", limit=200, anon=190)
    wait_for(lambda: EVENTS)
    child.kill()
(folder / "memory.events").write_text("oom_kill 1\\n")
print(child.pid)
"""
    pid = program(tmp_path, CONTAINER + body).stdout.strip()
    for path in (tmp_path / "hprof-dumps", *tmp_path.glob("hprof-dumps/[0-9]*")):
        report = hprof.load(path).report()
        assert re.match(rf"dd \(pid {pid}\) held 12\d MiB of the 190 MiB in use", report["verdict"]), path
    assert "the kernel killed 1 process in the container" in told(tmp_path)[2]


def test_of_workers_under_one_limit_the_one_that_dumped_leads_and_the_victim_is_told(tmp_path):
    body = """
start()
ready, tell = os.pipe()
if (victim := os.fork()) == 0:
    profiler.guard.disarm()
    os.write(tell, bool(profiler.recorder.path) * b".")
    time.sleep(60)
os.read(ready, 1)
HOARD.extend(b"x" * (MIB + n) for n in range(30))
system.group("/job", limit=200, anon=185)
wait_for(lambda: EVENTS)
time.sleep(0.4)
subprocess.run(["sh", "-c", f"kill -9 {victim}"])
os.wait()
(folder / "memory.events").write_text("oom_kill 1\\n")
system.group("/job", limit=200, anon=50)
print(os.getpid(), victim)
"""
    dumper, victim = program(tmp_path, CONTAINER + body, env={"HPROF_DUMP_AT_EXIT": 1}).stdout.split()
    _, report, words = told(tmp_path)
    assert re.match(rf"program.py \(pid {victim}\) was killed .* \(pid {dumper}\)", report["verdict"])
    assert holder(report) == "HOARD (list)" and "no object graph" not in words
    (deaths,) = report["deaths"]
    assert (deaths["cause"], deaths["processes"][0]["ending"]) == (
        "program → HOARD",
        ending("out_of_memory", 9),
    )


def test_lines_of_files_with_one_name_stay_apart(tmp_path):
    for package in ("billing", "shipping"):
        (tmp_path / package / "api").mkdir(parents=True)
        (tmp_path / package / "api/models.py").write_text("ROWS = [b'x' * (10**6 + n) for n in range(20)]")
    source = "import billing.api.models, shipping.api.models"
    running.python(tmp_path, source, env={"HPROF": 1, "HPROF_DUMP_AT_EXIT": 1})
    table = told(tmp_path)[2].partition("Lines with the most live memory")[2]
    assert sorted(re.findall(r"(\w+)/api/models.py:1", table)) == ["billing", "shipping"]


def test_a_spawned_worker_that_started_hprof_itself_is_not_named_after_its_command_line(tmp_path):
    source = """
        import multiprocessing, hprof
        def work():
            with hprof.start() as profiler:
                profiler.snapshot()
        if __name__ == "__main__":
            multiprocessing.get_context("spawn").Process(target=work, name="indexer").start()
    """
    running.python(tmp_path, source)
    assert told(tmp_path)[0].title == "indexer"


def test_a_released_folder_leads_with_its_shortage_after_a_restart(tmp_path):
    (tmp_path / "hprof-dumps").mkdir()
    dump = released.unpack("v1-oom.hpdump", tmp_path / "hprof-dumps")
    with living(tmp_path, "idle"):
        _, report, _ = told(tmp_path)
    assert report["files"] == [str(dump)] and "CACHE" in " ".join(report["suspects"][0]["path"])

"""When the guard dumps, when it does not, and what it leaves on the disk."""

import os
import subprocess
import sys
import tempfile
import time

import pytest

from cgroups import MadeUp
from hprof.dumpfile import names
from hprof.system import output_folder
from running import environment, script, wait_until
from running_out import MIB, facts, functions, oom_dumps, program, report_of, source

IN_CGROUP = """
        from cgroups import MadeUp
        system = MadeUp(os.getcwd())
        cgroups.PROC = str(system.proc)
"""


def test_a_service_at_92_percent_dumps_once_and_again_when_it_dies(tmp_path):
    program(
        tmp_path,
        """
        start(limit="200MiB", max_dumps=1)
        fill(0.92)
        for _ in range(1000):
            b"x" * (len(HOARD) * 2048)
            time.sleep(0.002)
        assert dumps() == 1
        def the_real_leak():
            for _ in range(60):
                HOARD.append(b"y" * (len(sys.argv) << 18))
        the_real_leak()
        assert dumps() >= 2
        """,
    )
    report = report_of(*oom_dumps(tmp_path))
    assert 188 * MIB < report["process"]["rss_bytes"] < 200 * MIB
    assert any("the_real_leak" in functions(site["stack"]) for site in report["sites"][:2])


def test_usage_that_swings_across_the_threshold_does_not_dump_in_a_loop(tmp_path):
    program(
        tmp_path,
        """
        start(limit="100MiB")
        for _ in range(25):
            fill(0.92)
            HOARD.clear()
            time.sleep(0.15)
        before = dumps()
        assert before <= 3, before
        fill(0.99)
        assert dumps() > before
        """,
    )
    assert len(oom_dumps(tmp_path)) <= 3


def test_a_second_climb_has_its_own_dump(tmp_path):
    program(
        tmp_path,
        """
        start(limit="100MiB")
        fill(1.1)
        before = dumps()
        HOARD.clear()
        rest()
        fill(0.93)
        assert dumps() == before + 1
        """,
    )


def test_caught_failures_in_many_places_leave_the_real_one_its_dump(tmp_path):
    done = program(
        tmp_path,
        """
        start()
        limit_address_space(200 * MIB)
        def probe(depth):
            try:
                return probe(depth - 1) if depth else bytearray(1 << 40)
            except MemoryError:
                pass
        for depth in range(30):
            probe(depth)
        assert dumps() == 3
        fill(2)
        """,
        status=1,
    )
    assert done.stderr.endswith("MemoryError\n") and len(oom_dumps(tmp_path)) == 3
    report = report_of(oom_dumps(tmp_path)[-1])
    assert report["reason"] == "memory_error" and report["complete"]
    assert functions(report["failed_request"]["stack"])[0] == "fill"


def test_a_plugin_that_sheds_a_cache_keeps_a_fast_leak_under_the_limit(tmp_path):
    program(
        tmp_path,
        """
        class Shedder:
            @hprof.hookimpl
            def hprof_oom(self):
                time.sleep(0.05)
                HOARD.clear()
        start(limit="100MiB").add_plugin(Shedder())
        for _ in range(200):
            HOARD.append(b"x" * MIB)
        assert len(EVENTS) >= 2 and len(HOARD) < 90
        """,
    )


def test_a_process_killed_inside_the_hook_is_told_of_at_the_next_start(tmp_path):
    program(
        tmp_path,
        """
        class Slow:
            @hprof.hookimpl
            def hprof_oom(self):
                os.kill(os.getpid(), 9)
        start(limit="60MiB").add_plugin(Slow())
        fill(0.93)
        time.sleep(60)
        """,
        status=-9,
    )
    listen = "start().flush(); print([event.reason for event in EVENTS])"
    assert [program(tmp_path, listen).stdout for _ in range(2)] == ["['near_limit']\n", "[]\n"]


def test_a_dump_that_was_told_of_is_not_told_again(tmp_path):
    program(tmp_path, 'start(limit="60MiB"); fill(0.93); dumps(); os.kill(os.getpid(), 9)', status=-9)
    assert program(tmp_path, "start().flush(); print(EVENTS)").stdout == "[]\n"


@pytest.mark.parametrize(("last_usage", "events"), [(99, "[('killed', '.hprec', 99)]\n"), (50, "[]\n")])
def test_a_recorder_file_is_an_event_only_if_it_ends_at_the_limit(tmp_path, last_usage, events):
    system = MadeUp(tmp_path)
    system.join("/job")
    system.group("/job", limit=100, anon=last_usage)
    program(tmp_path, IN_CGROUP + "        start(); rest(); os.kill(os.getpid(), 9)", status=-9)
    assert oom_dumps(tmp_path) == []
    listen = "start().flush(); print([(e.reason, e.dump_path[-6:], e.used_bytes >> 20) for e in EVENTS])"
    assert [program(tmp_path, listen).stdout for _ in range(2)] == [events, "[]\n"]


def test_a_cgroup_full_of_cache_raises_no_alarm_but_tmpfs_does(tmp_path):
    program(
        tmp_path,
        IN_CGROUP
        + """
        system.join("/job")
        system.group("/job", limit=100, anon=20, inactive_file=30, active_file=50)
        start()
        rest(); rest()
        assert dumps() == 0
        system.group("/job", limit=100, anon=20, tmpfs=72, active_file=8)
        wait_for(dumps)
        """,
    )


class Workers:
    """Processes in one made-up cgroup of 200 MiB, whose usage follows what they are told to take."""

    def __init__(self, folder, count):
        self.system, self.used = MadeUp(folder), 100
        self.system.join("/job")
        self.system.group("/job", limit=200, anon=self.used)
        body = """
        start()
        print(flush=True)
        for line in sys.stdin:
            HOARD.append(b"x" * int(line))
            print(dumps(), flush=True)
        """
        command = [sys.executable, script(folder, source(IN_CGROUP + body))]
        options = {"cwd": folder, "env": environment(), "stdin": -1, "stdout": -1, "text": True, "bufsize": 1}
        self.all = [subprocess.Popen(command, **options) for _ in range(count)]
        for worker in self.all:
            worker.stdout.readline()

    def grow(self, worker, mebibytes):
        for _ in range(mebibytes):
            self.ask(worker, MIB)
            self.used += 1
            self.system.group("/job", limit=200, anon=self.used)
            time.sleep(0.02)

    def ask(self, worker, size):
        print(size, file=worker.stdin)
        return int(worker.stdout.readline())

    def dumps(self):
        return [self.ask(worker, 0) for worker in self.all]


@pytest.fixture
def workers(tmp_path):
    team = Workers(tmp_path, 4)
    yield team
    for worker in team.all:
        worker.communicate()


def test_of_workers_in_one_cgroup_the_one_that_grew_dumps(workers):
    large, leaking, late, _ = workers.all
    workers.grow(large, 35)
    workers.grow(leaking, 48)
    wait_until(lambda: any(workers.dumps()))
    time.sleep(1.5)
    assert workers.dumps() == [0, 1, 0, 0]
    workers.grow(late, 12)
    wait_until(lambda: workers.dumps()[2])
    time.sleep(1.5)
    assert workers.dumps() == [0, 1, 1, 0]


def test_of_workers_that_grow_alike_one_dumps(workers):
    for _ in range(21):
        for worker in workers.all:
            workers.grow(worker, 1)
    wait_until(lambda: any(workers.dumps()))
    time.sleep(1.5)
    assert sum(workers.dumps()) == 1


def test_a_forked_child_has_dumps_of_its_own(tmp_path):
    done = program(
        tmp_path,
        """
        start(limit="60MiB")
        if (pid := os.fork()) == 0:
            fill(0.95)
            wait_for(lambda: EVENTS)
            os._exit(0)
        assert os.wait()[1] == 0 and dumps() == 0
        print(pid)
        """,
    )
    assert {dump["pid"] for dump in facts(tmp_path)} == {int(done.stdout)}


def test_descriptors_that_are_closed_reused_or_used_up(tmp_path):
    program(
        tmp_path,
        """
        start(limit="60MiB")
        os.closerange(3, 200)
        with open("mine", "w") as mine:
            mine.write("999999999 " * 7)
        mine = [os.open("mine", os.O_RDONLY) for _ in range(80)]
        rest()
        assert dumps() == 0
        usage = profiler.guard.usage()
        resource.setrlimit(resource.RLIMIT_NOFILE, (120, 120))
        try:
            while True:
                mine.append(os.dup(mine[0]))
        except OSError:
            pass
        HOARD.extend(b"x" * MIB for _ in range(60 - (usage.rss_bytes >> 20)))
        wait_for(dumps)
        assert {os.fstat(fd).st_ino for fd in mine} == {os.stat("mine").st_ino}
        """,
    )
    assert report_of(oom_dumps(tmp_path)[0])["complete"]


def test_the_budget_holds_even_if_death_follows_the_dump(tmp_path):
    folder = tmp_path / "hprof-dumps"
    folder.mkdir()
    run = "20200101-000000-abcd"
    old = [folder / names.dump_name(run, 1, "manual", number) for number in range(1, 81)]
    foreign = [folder / name for name in ("saved.hpdump", f"{run}.1.exit.hpdump.bak", f"1{run}.1.hprec")]
    for age, path in enumerate([*foreign, *old]):
        with open(path, "wb") as file:
            file.truncate(MIB)
        os.utime(path, (age, age))
    live = output_folder.create_private(str(folder / names.recorder_name(run, 2)))
    os.utime(live, (0, 0))
    body = 'start(limit="60MiB", action="exit").configure({"disk_budget": "20MiB"}); fill(1)'
    program(tmp_path, body, status=3)
    files = output_folder.own_files(str(folder))
    os.close(live)
    assert 18 * MIB < sum(file.size for file in files) <= 20 * MIB
    assert files[0].name.is_recorder and all(path.exists() for path in [*foreign, old[-1]])
    assert report_of(*oom_dumps(tmp_path))["complete"]


@pytest.mark.parametrize(("budget", "is_whole"), [(40, True), (1, False)])
def test_a_new_dump_takes_the_room_of_the_last_one(tmp_path, budget, is_whole):
    last = tmp_path / "hprof-dumps" / names.dump_name("20200101-000000-abcd", 1, "near_limit")
    last.parent.mkdir()
    with open(last, "wb") as file:
        file.truncate(budget * MIB)
    os.utime(last, (0, 0))
    body = f"""
        start(limit="80MiB")
        profiler.configure({{"disk_budget": os.path.getsize(profiler.recorder.path) + {budget} * MIB}})
        HOARD.extend([number] for number in range(700_000))
    """
    program(tmp_path, body)
    report = report_of(oom_dumps(tmp_path)[-1])
    assert not last.exists() and report["complete"] == is_whole
    assert report["sites"][0]["live_bytes"] > 30 * MIB


def test_a_dump_larger_than_the_budget_is_cut_and_still_tells(tmp_path):
    done = program(
        tmp_path,
        """
        start(limit="80MiB")
        profiler.configure({"disk_budget": MIB})
        HOARD.extend([number] for number in range(700_000))
        """,
    )
    assert "cut short" in done.stderr
    assert 0 < os.path.getsize(oom_dumps(tmp_path)[0]) <= MIB
    report = report_of(oom_dumps(tmp_path)[0])
    assert not report["complete"] and report["sites"][0]["live_bytes"] > 30 * MIB


def test_a_folder_on_tmpfs_is_warned_of_and_takes_little(tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        body = """
        system.join("/job")
        system.group("/job", limit=100, anon=20)
        start()
        HOARD.extend([number] for number in range(500_000))
        system.group("/job", limit=100, anon=96)
        wait_for(lambda: EVENTS)
        print(os.path.getsize(EVENTS[0].dump_path))
        """
        done = program(tmp_path, IN_CGROUP + body, env={"HPROF_OUTPUT_DIR": folder})
    assert done.stderr.count("is on tmpfs") == 1
    assert 0 < int(done.stdout) <= MIB


def test_settings_change_while_running(tmp_path):
    program(
        tmp_path,
        """
        start(limit="100MiB", enabled=False)
        HOARD.append(b"x" * (60 * MIB))
        profiler.configure({"oom.enabled": True})
        rest()
        assert dumps() == 0
        profiler.configure({"oom.threshold": "50%", "output_dir": "elsewhere/dumps"})
        wait_for(lambda: EVENTS)
        assert os.path.dirname(EVENTS[0].dump_path) == os.path.abspath("elsewhere/dumps")
        profiler.stop()
        assert not [fd for fd in os.listdir("/proc/self/fd") if int(fd) > 3]
        """,
    )


def test_with_the_guard_off_a_recorder_file_still_has_the_limit(tmp_path):
    system = MadeUp(tmp_path)
    system.join("/job")
    system.group("/job", limit=100, anon=97)
    program(tmp_path, IN_CGROUP + "        start(enabled=False); rest(); os.kill(os.getpid(), 9)", status=-9)
    report = report_of(tmp_path / "hprof-dumps")
    assert (report["reason"], report["process"]["limit_bytes"]) == ("killed", 100 * MIB)


def test_a_large_request_is_judged_by_the_nearest_limit(tmp_path):
    body = """
        system.join("/slice/job")
        system.group("/slice", limit=150, anon=90)
        system.group("/slice/job", limit=100, anon=20)
        start()
        bytes(200 * MIB)
    """
    program(tmp_path, IN_CGROUP + body)
    assert [dump["limit_bytes"] for dump in facts(tmp_path)] == [150 * MIB]


@pytest.mark.parametrize(("jump_to", "count"), [(194, 2), (199, 1)])
def test_a_further_dump_is_taken_only_while_there_is_room_for_it(tmp_path, jump_to, count):
    body = f"""
        system.join("/job")
        system.group("/job", limit=200, anon=20)
        start()
        system.group("/job", limit=200, anon=184)
        wait_for(dumps)
        time.sleep(2.5)
        system.group("/job", limit=200, anon={jump_to})
        time.sleep(1.5)
        wait_for(lambda: dumps() == {count})
    """
    program(tmp_path, IN_CGROUP + body)

"""The guard in real processes. tests/system/limits has the longer stories."""

import os

import pytest

import hprof
from builds import needs_untouched_bytes
from running_out import MIB, facts, functions, oom_dumps, program, report_of


def test_one_climb_leaves_one_dump_before_the_limit(tmp_path):
    done = program(
        tmp_path,
        """
        start(limit="48MiB")
        fill(1.3)
        wait_for(lambda: EVENTS)
        print(*EVENTS[0], sep="\\n")
        """,
    )
    reason, path, used, limit = done.stdout.splitlines()
    assert (reason, path, int(limit)) == ("near_limit", oom_dumps(tmp_path)[0], 48 * MIB)
    assert 42 * MIB < int(used) < 48 * MIB
    assert os.stat(path).st_mode & 0o777 == 0o600
    assert path in done.stderr
    report = report_of(path)
    assert report["complete"] and report["process"]["rss_bytes"] < 48 * MIB
    assert "HOARD" in " ".join(report["suspects"][0]["path"])
    assert functions(report["sites"][0]["stack"])[0] == "fill"


def test_growth_that_passes_no_hook_is_seen_while_the_main_thread_sleeps(tmp_path):
    program(
        tmp_path,
        """
        region = mmap.mmap(-1, 40 * MIB, flags=mmap.MAP_PRIVATE)
        start(limit="48MiB")
        def touch():
            for offset in range(0, len(region), mmap.PAGESIZE):
                region[offset] = 1
            wait_for(lambda: os.path.isdir("hprof-dumps") and EVENTS)
        thread = threading.Thread(target=touch)
        thread.start()
        thread.join()
        assert EVENTS
        """,
    )
    report = report_of(oom_dumps(tmp_path)[0])
    stacks = [functions(thread["stack"]) for thread in report["threads"]]
    assert any("touch" in stack for stack in stacks) and any("<module>" in stack for stack in stacks)


def test_a_caught_memory_error_in_a_thread_is_dumped_once(tmp_path):
    program(
        tmp_path,
        """
        start()
        def ask_too_much():
            for _ in range(50):
                try:
                    bytearray(1 << 50)
                except MemoryError:
                    HOARD.append(None)
        limit_address_space(512 * MIB)
        thread = threading.Thread(target=ask_too_much)
        thread.start()
        thread.join()
        assert (len(HOARD), dumps(), len(EVENTS)) == (50, 1, 1)
        """,
    )
    report = report_of(*oom_dumps(tmp_path))
    assert report["reason"] == "memory_error" and report["complete"]
    assert report["failed_request"]["bytes"] >= 1 << 50
    assert functions(report["failed_request"]["stack"])[0].endswith("ask_too_much")
    assert facts(tmp_path)[0]["limit_kind"] == "address_space"


@needs_untouched_bytes
def test_untouched_requests_leave_the_real_death_its_dump(tmp_path):
    program(
        tmp_path,
        """
        start(limit="48MiB", max_dumps=1)
        for _ in range(20):
            bytes(1 << 28)
        assert dumps() == 1
        fill(0.95)
        assert dumps() == 2
        """,
    )
    (last,) = facts(tmp_path)
    assert last["rss_bytes"] > 42 * MIB


def test_a_cgroup_limit_that_is_lowered_takes_effect(tmp_path):
    program(
        tmp_path,
        """
        from cgroups import MadeUp
        system = MadeUp(".")
        system.top = system.top.absolute()
        system.join("/job")
        system.group("/job", limit=None, anon=95, active_file=900)
        cgroups.PROC = str(system.proc)
        start()
        system.group("/job", limit=100, anon=95)
        wait_for(lambda: EVENTS)
        assert EVENTS[0][2:] == (95 * MIB, 100 * MIB), EVENTS
        """,
    )
    assert [dump["limit_kind"] for dump in facts(tmp_path)] == ["cgroup"]


@pytest.mark.parametrize("block", [100, 1 << 20])
def test_raise_gives_a_memory_error_after_the_dump(tmp_path, block):
    program(
        tmp_path,
        f"""
        start(limit="40MiB", action="raise")
        size = {block}
        try:
            for _ in range(200 * MIB // size):
                HOARD.append(b"x" * size)
        except MemoryError:
            assert profiler.guard.usage().rss_bytes < 40 * MIB
            HOARD.clear()
        assert not HOARD and dumps() >= 1
        """,
    )


def test_exit_ends_the_program_and_the_next_start_tells_plugins_once(tmp_path):
    done = program(tmp_path, 'start(limit="40MiB", action="exit"); fill(2); print("survived")', status=3)
    assert done.stdout == "" and "oom.action" in done.stderr
    assert report_of(tmp_path / "hprof-dumps")["reason"] == "near_limit"
    listen = (
        "start().flush(); print([(event.reason, event.dump_path, event.limit_bytes) for event in EVENTS])"
    )
    assert program(tmp_path, listen).stdout == f"{[('near_limit', *oom_dumps(tmp_path), 40 * MIB)]}\n"
    assert program(tmp_path, listen).stdout == "[]\n"


def test_a_folder_that_cannot_be_written_costs_only_the_dump(tmp_path):
    (tmp_path / "hprof-dumps").touch()
    done = program(tmp_path, 'start(limit="40MiB"); fill(1); dumps(); print(EVENTS[0][:2])')
    assert done.stdout == "('near_limit', None)\n"
    assert "no dump was written" in done.stderr


@pytest.mark.parametrize("wrong", [{"action": "die"}, {"threshold": 90}, {"max_dumps": -1}, {"limit": 0}])
def test_arming_checks_its_arguments(wrong):
    from hprof.engine.oom.guard import Guard

    with pytest.raises(hprof.Error, match=next(iter(wrong))):
        Guard(None).arm(**wrong)

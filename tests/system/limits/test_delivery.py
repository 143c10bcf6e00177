"""`hprof_oom` reaches an installed plugin once, whichever process lives to call it."""

import subprocess
import sys

import pytest

from running import environment, hprof, run, script
from running_out import program

PLUGIN = """
    import os, hprof

    @hprof.hookimpl
    def hprof_start(profiler):
        global budget
        budget = profiler.config["disk_budget"]

    @hprof.hookimpl
    def hprof_oom(event):
        assert os.path.exists(event.dump_path)
        with open("events", "a") as events:
            print(event.reason, event.limit_bytes >> 20, budget >> 20, file=events)
"""
LEAK = "import os, time\nHOARD = [b'x' * (1 << 20) for _ in range(60)]\n"
SETTINGS = ("--set", "oom.limit=60MiB", "--set", "disk_budget=77MiB")


@pytest.fixture
def installed(tmp_path):
    """The variables under which the plugin is found."""
    metadata = tmp_path / "site" / "noting-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: noting\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[hprof]\nnoting = noting\n")
    script(metadata.parent, PLUGIN, "noting.py")
    (tmp_path / "events").touch()
    return {"PYTHONPATH": metadata.parent}


@pytest.mark.parametrize(
    ("ending", "action", "status"),
    [("", "continue", 0), ("time.sleep(1); os.kill(os.getpid(), 9)", "continue", -9), ("", "exit", 3)],
)
def test_by_the_program_or_by_hprof_run(tmp_path, installed, ending, action, status):
    leak = script(tmp_path, LEAK + ending)
    hprof(tmp_path, "run", *SETTINGS, "--set", f"oom.action={action}", leak, env=installed, status=status)
    assert (tmp_path / "events").read_text() == "near_limit 60 77\n"
    hprof(tmp_path, "run", script(tmp_path, "pass"), env=installed)
    assert (tmp_path / "events").read_text() == "near_limit 60 77\n"


def test_another_sigkill_is_no_event(tmp_path, installed):
    killed = script(tmp_path, "import os; os.kill(os.getpid(), 9)")
    hprof(tmp_path, "run", killed, env=installed, status=-9)
    run([sys.executable, "-c", "pass"], tmp_path, env=installed | {"HPROF": 1})
    assert (tmp_path / "events").read_text() == ""


@pytest.mark.parametrize(("share", "is_at_limit"), [(0.82, False), (0.88, True)])
def test_the_hook_and_the_report_agree_on_a_kill_that_nobody_saw(tmp_path, installed, share, is_at_limit):
    body = f'start(limit="200MiB", threshold=1); fill({share}); time.sleep(2.5); os.kill(os.getpid(), 9)'
    program(tmp_path, body, status=-9)
    assert ("near" in hprof(tmp_path, "report", "hprof-dumps").stdout.splitlines()[0]) == is_at_limit
    run([sys.executable, "-c", "pass"], tmp_path, env=installed | {"HPROF": 1})
    assert (tmp_path / "events").read_text() == ("killed 200 2048\n" if is_at_limit else "")


@pytest.mark.parametrize("sampling", ["true", "false"])
def test_by_one_of_many_that_start_at_once(tmp_path, installed, sampling):
    variables = installed | {"HPROF": 1, "HPROF_SAMPLING_ENABLED": sampling}
    dying = variables | {"HPROF_OOM_LIMIT": "60MiB", "HPROF_OOM_ACTION": "exit"}
    run([sys.executable, "-c", LEAK], tmp_path, env=dying, status=3)
    assert (tmp_path / "events").read_text() == ""
    starting = [
        subprocess.Popen([sys.executable, "-c", "pass"], cwd=tmp_path, env=environment(**variables))
        for _ in range(6)
    ]
    assert [process.wait() for process in starting] == [0] * 6
    assert (tmp_path / "events").read_text() == "near_limit 60 2048\n"

import json

import pytest

from cgroups import MadeUp
from hprof.cli._checkup import memory, probes
from hprof.system import cgroups, limits, proc
from running import hprof, python, script

CONFIG = {"output_dir": "/", "disk_budget": 2 << 30}


@pytest.fixture
def system(tmp_path, monkeypatch):
    made_up = MadeUp(tmp_path)
    monkeypatch.setattr(cgroups, "PROC", str(made_up.proc))
    made_up.join("/job")
    made_up.group("/job", limit=200, anon=20, active_file=170)
    limits.follow_cgroups()
    yield made_up
    monkeypatch.undo()
    limits.follow_cgroups()


def test_every_check_is_made_and_a_failure_sets_the_status(tmp_path):
    (tmp_path / "file").touch()
    done = hprof(tmp_path, "doctor", "--json", "-o", "file/dumps", "--set", "oom.limit=100M", status=1)
    findings = {finding["check"]: finding for finding in json.loads(done.stdout)}
    assert findings["memory limit"]["detail"].startswith("100 MiB, oom.limit")
    assert findings["output folder"]["status"] == "fail"
    assert "Not a directory" in findings["output folder"]["detail"]
    assert (findings["fork"]["status"], findings["native hooks"]["status"]) == ("ok", "ok")
    assert findings["snapshot"]["status"] == "ok"
    assert findings["attach"]["status"] == "ok" or findings["attach"]["advice"]
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_dump_without_the_programs_objects_fails(tmp_path, monkeypatch):
    python(tmp_path, "import hprof; hprof.snapshot('other.hpdump')")
    source = f"hprof.snapshot = lambda path: shutil.copy({str(tmp_path / 'other.hpdump')!r}, path)"
    script(tmp_path, f"import hprof, shutil; {source}", "sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    finding = probes.check_snapshot()
    assert finding.status == "fail" and "0 of the 100 objects" in finding.detail


def test_the_cgroups_limit_is_shown(system):
    assert memory.check_limit(CONFIG)[1:3] == (
        "ok",
        "200 MiB, the cgroup's limit, with 20 MiB in use; the dump is taken at 180 MiB",
    )


@pytest.mark.parametrize("setting", [{"oom.limit": 300 << 20}, {"oom.threshold": 0.99}])
def test_settings_that_defeat_the_dump_are_named(system, setting):
    finding = memory.check_limit(CONFIG | setting)
    assert finding.status == "warn" and next(iter(setting)) in finding.advice


@pytest.mark.parametrize(
    ("mount", "status", "words"),
    [
        ("/ {folder} rw - tmpfs tmpfs", "warn", "take memory"),
        ("/ / rw - overlay overlay", "warn", "would not survive"),
        ("/pods/1/volumes/kubernetes.io~empty-dir/dumps {folder} rw - xfs sda", "ok", "emptyDir"),
        ("/tmp/systemd-private-1-app/tmp {folder} rw - ext4 sda", "warn", "private /tmp"),
        ("/volumes/dumps {folder} rw - ext4 sda", "ok", "survives"),
    ],
)
def test_whether_the_folder_survives(system, tmp_path, mount, status, words):
    (system.proc / "mountinfo").write_text(f"1 0 0:1 {mount.format(folder=tmp_path)} rw\n")
    survival, _ = memory.check_folder(CONFIG | {"output_dir": str(tmp_path / "new" / "dumps")})
    assert survival.status == status and words in survival.detail


def test_a_budget_too_small_for_a_dump_is_named(system, tmp_path):
    _, space = memory.check_folder({"output_dir": str(tmp_path), "disk_budget": 1 << 20})
    assert space.status == "warn" and "disk_budget" in space.advice


@pytest.mark.parametrize(
    ("missing", "words"), [("memory.stat", "with 190 MiB in use"), ("memory.current", "only its own RSS")]
)
def test_a_missing_file_is_named(system, missing, words):
    (system.top / "job" / missing).unlink()
    limits.follow_cgroups()
    finding = memory.check_limit(CONFIG)
    assert finding.status == "warn" and words in finding.detail


def test_a_limit_whose_usage_nothing_tells_is_a_failure(system, monkeypatch):
    monkeypatch.setattr(proc, "read_aside", lambda path: b"0 0 0 0 0 0 0\n")
    assert memory.check_limit(CONFIG).status == "ok"
    assert memory.check_limit(CONFIG | {"oom.limit": 100 << 20}).status == "fail"


def test_a_limit_that_hidden_containers_share_is_named(system):
    system.join("/task/box", 1, mount_root="/task/box")
    system.group("/", limit=None, anon=20, inherited=200)
    limits.follow_cgroups()
    finding = memory.check_limit(CONFIG)
    assert finding.status == "warn" and "Other containers" in finding.detail
    assert memory.check_limit(CONFIG | {"oom.limit": 150 << 20}).status == "ok"


def test_the_limit_that_a_sidecar_leaves_least_of_is_shown(system):
    system.group("/", limit=300, anon=220)
    limits.follow_cgroups()
    assert memory.check_limit(CONFIG).detail.startswith("300 MiB, the cgroup's limit, with 220 MiB in use")


def test_throttling_and_swap_are_shown(system):
    (system.top / "job/memory.high").write_text(f"{150 << 20}\n")
    system.swap("/job", 50)
    system.machine_swap(1000, 1000)
    detail = memory.check_limit(CONFIG).detail
    assert detail.startswith("200 MiB, the cgroup's memory.high") and "50 MiB is swap" in detail

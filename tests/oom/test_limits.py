"""Finding and reading limits, on made-up /proc and cgroup folders."""

import os

import pytest

from cgroups import MIB, MadeUp
from hprof.system import cgroups, limits


@pytest.fixture
def system(tmp_path, monkeypatch):
    made_up = MadeUp(tmp_path)
    monkeypatch.setattr(cgroups, "PROC", str(made_up.proc))
    yield made_up
    monkeypatch.undo()
    limits.follow_cgroups()


def measured():
    limits.follow_cgroups()
    return [(used / MIB, limit / MIB) for kind, used, limit in limits.measure() if kind == "cgroup"]


@pytest.mark.parametrize("version", [1, 2])
def test_page_cache_is_left_out_and_tmpfs_counts(system, version):
    system.join("/job", version)
    system.group("/job", limit=300, anon=10, tmpfs=40, inactive_file=100, active_file=140)
    assert measured() == [(50, 300)]


def test_reclaimable_slab_is_left_out(system):
    system.join("/job")
    system.group("/job", limit=300, anon=10, slab=19)
    assert measured() == [(10, 300)]


@pytest.mark.parametrize("version", [1, 2])
def test_the_ancestor_with_the_least_room_comes_first(system, version):
    system.join("/slice/pod/box/leaf", version)
    system.group("/slice", limit=1000, anon=990)
    system.group("/slice/pod", limit=None, anon=100)
    system.group("/slice/pod/box", limit=200, anon=100)
    system.group("/slice/pod/box/leaf", limit=None, anon=100)
    assert measured() == [(990, 1000), (100, 200)]
    assert limits.headroom() == 10 * MIB


def test_a_leaf_without_the_controller_has_its_parents_limit(system):
    system.join("/service/worker")
    system.group("/service", limit=200, anon=5)
    (system.top / "service/worker").mkdir()
    assert measured() == [(5, 200)]


@pytest.mark.parametrize(
    ("version", "path", "mount_root"),
    [
        (2, "/", "/"),  # a cgroup namespace
        (1, "/docker/abc", "/docker/abc"),  # the container's folder, bound in
        (1, "/docker/abc", "/"),  # the same, where the mount does not say so
        (2, "/../other", "/"),  # entered from outside the namespace
    ],
)
def test_a_container_sees_its_limit_at_the_mount_point(system, version, path, mount_root):
    system.join(path, version, mount_root)
    system.group("/", limit=200, anon=5)
    assert measured() == [(5, 200)]


def test_a_namespace_over_the_hosts_mount(system):
    system.join("/", mount_root="/../..")
    for name, limit, pid in (("theirs", 100, os.getpid() + 1), ("ours", 200, os.getpid())):
        (system.group(f"/pods/{name}", limit=limit, anon=5) / "cgroup.procs").write_text(f"{pid}\n")
    assert measured() == [(5, 200)]


def test_another_containers_mount_is_not_ours(system):
    system.join("/docker/abc", 1, mount_root="/docker/abcdef")
    system.group("/", limit=200, anon=5)
    assert measured() == []


def test_version_1_tells_of_hidden_ancestors(system):
    system.join("/pod/box", 1, mount_root="/pod/box")
    system.group("/", limit=None, anon=5, inherited=150)
    assert measured() == [(5, 150)]


def test_version_1_has_the_controller_when_both_are_mounted(system):
    system.join("/job", 1)
    system.group("/job", limit=200, anon=5)
    with open(system.proc / "mountinfo", "a") as mounts, open(system.proc / "cgroup", "a") as membership:
        mounts.write(f"31 1 0:9 / {system.top.parent}/unified rw - cgroup2 cgroup2 rw\n")
        membership.write("0::/elsewhere\n")
    assert cgroups.find_cgroups() == [(str(system.top / "job"), 1)]


def test_without_a_cgroup_the_machine_is_the_limit(system):
    assert measured() == []
    (machine,) = (limit for limit in limits.measure() if limit.kind == "machine")
    assert 0 < machine.used_bytes < machine.limit_bytes
    assert machine.limit_bytes >= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 0.99


@pytest.mark.parametrize(("version", "name"), [(1, "memory.oom_control"), (2, "memory.events")])
def test_an_oom_kill_is_told_from_another(system, version, name):
    system.join("/job", version)
    counter = system.group("/job", limit=200) / name
    counter.write_text("oom_kill_disable 0\noom 7\noom_kill 2\n")
    before = cgroups.count_oom_kills()
    (system.proc.parent / "vmstat").write_text("oom_kill 50\n")
    assert cgroups.was_oom_kill(before) is False
    counter.write_text("oom_kill_disable 0\noom 7\noom_kill 3\n")
    assert cgroups.was_oom_kill(before) is True


def test_the_machines_count_serves_where_no_cgroup_has_one(system):
    assert cgroups.was_oom_kill(cgroups.count_oom_kills()) is None
    (system.proc.parent / "vmstat").write_text("pgfault 9\noom_kill 50\n")
    assert (cgroups.was_oom_kill(50), cgroups.was_oom_kill(49)) == (False, True)

"""Finding and reading limits, on made-up /proc and cgroup folders."""

import os

import pytest

from cgroups import MIB, MadeUp
from hprof.system import cgroups, limits, proc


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


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("stat", [None, "", "rss 4096\ncache 4096\n"])
def test_where_the_cache_cannot_be_told_apart_it_counts(system, version, stat):
    system.join("/job", version)
    file = system.group("/job", limit=300, anon=100, active_file=40) / "memory.stat"
    file.unlink() if stat is None else file.write_text(stat)
    assert measured() == [(140, 300)]


def test_version_1_without_totals(system):
    system.join("/job", 1)
    (system.group("/job", limit=300, anon=140) / "memory.stat").write_text(f"inactive_file {40 * MIB}\n")
    assert measured() == [(100, 300)]


@pytest.mark.parametrize("usage", [None, "", "0\n", "unknown\n", "-1\n", "9" * 30])
def test_where_the_usage_cannot_be_read_the_rss_counts(system, usage):
    system.join("/job")
    file = system.group("/job", limit=30_000, anon=1) / "memory.current"
    file.unlink() if usage is None else file.write_text(usage)
    assert measured() == [(pytest.approx(proc.memory().resident / MIB, rel=0.1), 30_000)]


@pytest.mark.parametrize("limit", ["", "0\n", "-1\n", "unknown\n", f"{2**64 - 1}\n", f"{2**64 + MIB}\n"])
def test_what_is_no_size_is_no_limit(system, limit):
    system.join("/job")
    (system.group("/job", limit=300, anon=1) / "memory.max").write_text(limit)
    assert measured() == []


@pytest.mark.parametrize(("version", "folder"), [(1, "sys/fs/cgroup/memory"), (2, "sys/fs/cgroup")])
def test_without_a_mount_table_the_usual_place_is_tried(system, tmp_path, version, folder):
    system.version, system.top = version, tmp_path / folder
    system.group("/", limit=200, anon=5)
    assert measured() == [(5, 200)]


@pytest.mark.parametrize(
    ("most", "high", "limit"),
    [(300, 200 * MIB, 200), (None, 200 * MIB, 200), (300, 400 * MIB, 300), (300, "max", 300)],
)
def test_throttling_is_a_limit_too(system, most, high, limit):
    system.join("/job")
    (system.group("/job", limit=most, anon=5) / "memory.high").write_text(f"{high}\n")
    assert measured() == [(5, limit)]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("allowed", "machine", "expected"),
    [
        (100, (1000, 900), (180, 300)),
        (100, (1000, 20), (180, 250)),  # others have taken the machine's
        (None, (1000, 900), (180, 1130)),
        (0, (1000, 900), (150, 200)),
        (100, (0, 0), (150, 200)),  # allowed, but there is none
        (100, (1000, 900, 0), (150, 200)),  # a swappiness of 0
    ],
)
def test_the_swap_that_a_cgroup_can_get_counts(system, version, allowed, machine, expected):
    system.join("/job", version)
    system.group("/job", limit=200, anon=150, active_file=40)
    system.swap("/job", allowed, used=30)
    system.machine_swap(*machine)
    assert measured() == [expected]


def test_swap_is_bounded_by_every_level(system):
    system.join("/slice/job")
    system.group("/slice", limit=None, anon=150)
    system.group("/slice/job", limit=200, anon=150)
    system.swap("/slice", 100, used=70)
    system.swap("/slice/job", None, used=10)
    system.machine_swap(1000, 900)
    assert measured() == [(160, 240)]
    (system.top / "slice/memory.swap.high").write_text(f"{80 * MIB}\n")
    assert measured() == [(160, 220)]


def test_pages_in_ram_and_swap_count_twice_and_locked_ones_get_no_swap(system):
    system.join("/job")
    stat = system.group("/job", limit=200, anon=150) / "memory.stat"
    system.swap("/job", 100, used=30)
    system.machine_swap(1000, 900)
    stat.write_text(f"inactive_file 0\nswapcached {20 * MIB}\nunevictable {140 * MIB}\n")
    assert measured() == [(180, 300)]
    assert limits.headroom() == 50 * MIB

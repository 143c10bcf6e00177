"""The limits on this process's memory. Python finds the cgroups, and core/guard/meter.c reads them."""

import os
from typing import NamedTuple

from hprof.engine.descriptors import read_aside
from hprof.engine.mounts import Mount, is_within, mount_of, read_mounts

PROC = "/proc/self"
_MOST_CGROUPS = 8  # as HP_MAX_CGROUPS

_cgroups_are_known = False


class Limit(NamedTuple):
    """`kind` is as in a dump. `used_bytes` is what counts against the limit: page cache does not."""

    kind: str
    used_bytes: int
    limit_bytes: int

    @property
    def room_bytes(self) -> int:
        return max(0, self.limit_bytes - self.used_bytes)

    @property
    def kills(self) -> bool:
        """Whether the kernel kills at this limit, which counts other processes and tmpfs too."""
        return self.kind in ("cgroup", "machine")


class Cgroup(NamedTuple):
    """A folder of the memory controller, which may or may not set a limit just now."""

    folder: str
    version: int


def measure() -> list[Limit]:
    """Every limit in force, the one with the least room first."""
    from hprof.native import _core

    if not _cgroups_are_known:
        follow_cgroups()
    return sorted(map(Limit._make, _core.measure_memory()), key=lambda limit: limit.room_bytes)


def headroom() -> int | None:
    """How much more this process, its children and its files in memory may take before the kernel kills."""
    return next((limit.room_bytes for limit in measure() if limit.kills), None)


def keep_timeline(is_wanted: bool) -> None:
    """Record memory against the limit over time, which otherwise only an armed guard does."""
    from hprof.native import _core

    if is_wanted and not _cgroups_are_known:
        follow_cgroups()
    _core.keep_timeline(is_wanted)


def follow_cgroups() -> None:
    """Point the core at the cgroups that this process is in now."""
    global _cgroups_are_known
    from hprof.native import _core

    found = find_cgroups()
    if len(found) > _MOST_CGROUPS:  # limits are set near a container, or near the top
        found = found[: _MOST_CGROUPS // 2] + found[-_MOST_CGROUPS // 2 :]
    _core.set_cgroups(found[0].version if found else 2, *(os.fsencode(group.folder) for group in found))
    _cgroups_are_known = True


def find_cgroups() -> list[Cgroup]:
    """List this process's memory cgroup and the ancestors that it can see, innermost first."""
    version, path = _membership()
    mounts = read_mounts(PROC)
    views = (_view(path, mount) for mount in mounts if _is_usable(mount, version, mounts))
    limit_file = "memory.max" if version == 2 else "memory.limit_in_bytes"
    return [
        Cgroup(folder, version)
        for folder in max(views, key=len, default=[])
        if os.path.exists(os.path.join(folder, limit_file))
    ]


def _membership() -> tuple[int, str]:
    """Where both versions are mounted, the memory controller is version 1's if that lists it."""
    unified = "/"
    for line in _read(f"{PROC}/cgroup").split("\n"):
        controllers, _, path = line.partition(":")[2].partition(":")
        if "memory" in controllers.split(","):
            return 1, path
        if line.startswith("0::"):
            unified = path
    return 2, unified


def _is_usable(mount: Mount, version: int, mounts: list[Mount]) -> bool:
    if version == 2:
        is_memory = mount.kind == "cgroup2"
    else:
        is_memory = mount.kind == "cgroup" and "memory" in mount.options.split(",")
    return is_memory and mount_of(mount.point, mounts) is mount


def _view(path: str, mount: Mount) -> list[str]:
    """The folders from the cgroup at `path` up to the mount point."""
    if is_within(path, mount.root):
        steps = [step for step in path[len(mount.root.rstrip("/")) :].split("/") if step]
        if ".." not in steps and os.path.isdir(os.path.join(mount.point, *steps)):
            return [os.path.join(mount.point, *steps[:depth]) for depth in range(len(steps), -1, -1)]
    # A cgroup namespace hides the names between a mount made outside it and the process's own folder.
    hidden = mount.root.split("/").count("..")
    if hidden and not path.startswith("/.."):
        for folder in _folders_below(mount.point, hidden):
            if str(os.getpid()) in _read(f"{folder}{path}/cgroup.procs").split():
                return _view(folder[len(mount.point) :] + path, mount._replace(root="/"))
    # Some runtimes mount the container's own folder, yet show the host's path for it.
    return [mount.point] if mount.root == "/" else []


def _folders_below(top: str, depth: int) -> list[str]:
    folders = [top]
    for _ in range(depth):
        folders = [f"{above}/{name}" for above in folders for name in next(os.walk(above), ("", [], []))[1]]
    return folders


def count_oom_kills() -> int | None:
    """The kernel's count for this cgroup, else for this machine. None where it keeps none."""
    counters = [
        os.path.join(folder, "memory.events" if version == 2 else "memory.oom_control")
        for folder, version in find_cgroups()[:1]
    ]
    for path in (*counters, os.path.join(os.path.dirname(PROC), "vmstat")):
        for line in _read(path).split("\n"):
            label, _, count = line.partition(" ")
            if label == "oom_kill" and count.isdecimal():
                return int(count)
    return None


def was_oom_kill(count_before: int | None) -> bool | None:
    """Tell an OOM kill from another SIGKILL, given `count_oom_kills()` from before the program began."""
    count = count_oom_kills()
    return None if count is None or count_before is None else count > count_before


def _read(path: str) -> str:
    try:
        return os.fsdecode(read_aside(path))
    except OSError:
        return ""

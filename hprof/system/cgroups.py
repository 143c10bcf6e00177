"""Finds the memory cgroups that this process is in, and reads their count of out-of-memory kills."""

import os
from typing import NamedTuple

from hprof.system.descriptors import read_aside
from hprof.system.mounts import Mount, is_within, mount_of, read_mounts

PROC = "/proc/self"


class Cgroup(NamedTuple):
    """A folder of the memory controller, which may or may not set a limit just now."""

    folder: str
    version: int


def find_cgroups() -> list[Cgroup]:
    """List this process's memory cgroup and the ancestors that it can see, innermost first."""
    version, path = _membership()
    mounts = read_mounts(PROC)
    if not mounts:
        version, mounts = _usual_mount()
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


def _usual_mount() -> tuple[int, list[Mount]]:
    """Where a container has its memory controller, for a sandbox whose /proc does not say."""
    top = os.path.realpath(f"{PROC.removesuffix('/proc/self')}/sys/fs/cgroup")
    if os.path.isdir(f"{top}/memory"):
        return 1, [Mount("/", f"{top}/memory", "cgroup", "memory")]
    return 2, [Mount("/", top, "cgroup2", "")]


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

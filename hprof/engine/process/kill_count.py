"""Reads how many processes the kernel has killed for memory in this process's cgroup.

A killed process can't read that. But its files have the count from before, and those of its parent or its
successor have the count from after.
"""

import functools
import os
import time

from hprof.system.cgroups import find_cgroups
from hprof.system.descriptors import read_aside


def reading() -> tuple[str, int, int] | None:
    """A name for the counter, its value and the time. None where there is no such counter."""
    try:
        name, path = _counter()
        return name, int(read_aside(path).partition(b"oom_kill ")[2].split()[0]), time.time_ns()
    except (OSError, IndexError, ValueError):
        return None


@functools.cache
def _counter() -> tuple[str, str]:
    """Containers on other machines, and later ones on this machine, have counters at the same path."""
    for folder, version in find_cgroups()[:1]:
        boot = read_aside("/proc/sys/kernel/random/boot_id")[:8].decode()
        file = "memory.events" if version == 2 else "memory.oom_control"
        return f"{boot}-{os.stat(folder).st_ino}", os.path.join(folder, file)
    return "", ""

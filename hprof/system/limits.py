"""The limits on this process's memory. Python finds the cgroups, and the core reads them."""

import os
from typing import NamedTuple

from hprof.system.cgroups import find_cgroups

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

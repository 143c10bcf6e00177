"""The limits on this process's memory. Python finds the cgroups, and the core reads them."""

import os
from typing import NamedTuple

from hprof.system import cgroups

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


class Details(NamedTuple):
    """What a cgroup's limit is made of, and what its files don't tell."""

    swap_bytes: int = 0  # the part of the limit that is not RAM
    throttles: bool = False  # it is memory.high
    is_inherited: bool = False  # from a hidden ancestor, whose other children's usage is not counted
    counts_cache: bool = False
    counts_only_rss: bool = False


def measure() -> list[Limit]:
    """Every limit in force, the one with the least room first."""
    return [limit for limit, _ in measure_in_detail()]


def measure_in_detail() -> list[tuple[Limit, Details]]:
    from hprof.native import _core

    if not _cgroups_are_known:
        follow_cgroups()
    found = [(Limit(*limit), Details(*details)) for limit, details in _core.measure_memory()]
    return sorted(found, key=lambda pair: pair[0].room_bytes)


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

    found = cgroups.find_cgroups()
    if len(found) > _MOST_CGROUPS:  # limits are set near a container, or near the top
        found = found[: _MOST_CGROUPS // 2] + found[-_MOST_CGROUPS // 2 :]
    folders = [os.path.dirname(cgroups.PROC), *(group.folder for group in found)]
    _core.set_cgroups(found[0].version if found else 2, *map(os.fsencode, folders))
    _cgroups_are_known = True

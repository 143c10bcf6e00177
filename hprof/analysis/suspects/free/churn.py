"""Finds the lines that allocated the memory which is now free.

A freed block leaves no record of where it was. But holes are made by what was held at one time and then
freed, so each site is given a share by how far it has fallen from its own peak.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hprof.analysis.allocations.profile import Profile
from hprof.analysis.allocations.sites import largest_first
from hprof.analysis.suspects.free import thresholds
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Site

_LARGEST_POOLED = 512  # pymalloc leaves larger blocks to malloc
_LARGEST_IN_HEAP = 32 << 20  # glibc always gives a larger block a mapping of its own


class Churn(NamedTuple):
    """`fall_bytes` is how much more the sites are known to have held at one time than they do now."""

    sites: list[Site]
    fall_bytes: int


def is_pooled(site: Site) -> bool:
    return not site.native and site.allocated_bytes <= _LARGEST_POOLED * site.allocated_count


def is_from_python(site: Site) -> bool:
    """A free-threaded Python has blocks of every size in its own allocator."""
    return not site.native


def churn_of(contents: Contents, free_bytes: int, arenas: int, fits: Callable[[Site], bool]) -> Churn:
    """`arenas` is how many times over one peak may have left its holes."""
    profile, interval = Profile(contents), contents.record("sampling").get("interval", 0)
    sites = [site for site in profile.sites() if site.heap == "python" and _may_leave_holes(site)]
    fitting = list(filter(fits, sites))
    reaches = _reaches(fitting, arenas, interval)
    if sum(reach for _, reach in reaches) < free_bytes * thresholds.LEAST_EXPLAINED_SHARE:
        reaches = _reaches(sites, arenas, interval)
    if not reaches:  # a cache whose entries are replaced never falls
        return Churn(shared_out(free_bytes, [(site, _freed(site)) for site in fitting if site.live_bytes]), 0)
    fallen = [site for site, _ in reaches]
    together = _fall_since_peak(contents, profile, fallen)
    return Churn(shared_out(free_bytes, reaches), max(together, *map(_fall, fallen)))


def shared_out(free_bytes: int, weights: Sequence[tuple[Site, int]]) -> list[Site]:
    """Each site with its share as its live bytes, and with no live blocks."""
    total = sum(weight for _, weight in weights)
    return largest_first(
        site._replace(live_bytes=free_bytes * weight // total, live_error=0, live_count=0)
        for site, weight in weights
        if weight > total * thresholds.LEAST_SITE_SHARE
    )


def _may_leave_holes(site: Site) -> bool:
    return site.allocated_bytes < _LARGEST_IN_HEAP * site.allocated_count


def _fall(site: Site) -> int:
    return site.peak_bytes - site.live_bytes


def _freed(site: Site) -> int:
    return max(site.allocated_bytes - site.live_bytes, 0)


def _reaches(sites: Sequence[Site], arenas: int, interval: int) -> list[tuple[Site, int]]:
    """The most holes that each can have left: its fall in each arena, but no more than it has freed.

    A busy site may be at its peak in one thread just now, and still have left holes in the others' arenas.
    """
    least = max(thresholds.LEAST_FALL_SAMPLES * interval, 1)
    sites = [site for site in sites if site.peak_bytes >= least]
    busy = max(map(_freed, sites), default=0) * thresholds.BUSY_SHARE
    reaches = []
    for site in sites:
        is_sure = _fall(site) >= least + thresholds.SURE_ERRORS * site.live_error
        fall = _fall(site) * is_sure
        elsewhere = (site.peak_bytes if _freed(site) >= busy else fall) * max(arenas - 1, 0)
        if reach := max(fall, min(fall + elsewhere, _freed(site))):
            reaches.append((site, reach))
    return reaches


def _fall_since_peak(contents: Contents, profile: Profile, sites: Sequence[Site]) -> int:
    table, then = contents.table("peak_sites"), Counter[object]()
    for stack, native, live in zip(
        *(table[n].tolist() for n in ("stack", "native", "live_bytes")), strict=True
    ):
        then[profile.stack(stack), bool(native)] += live
    return sum(max(then[site.stack, site.native] - site.live_bytes, 0) for site in sites)

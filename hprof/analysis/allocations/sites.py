"""Orders allocation sites, and adds up those of several processes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from hprof.analysis.allocations.site_labels import summed_portions
from hprof.dumpfile.model import Frame, Site

_SUMMED = ("live_bytes", "live_count", "peak_bytes", "allocated_bytes", "allocated_count")


def largest_first(sites: Iterable[Site]) -> list[Site]:
    return sorted(sites, key=lambda site: (-site.live_bytes, -site.allocated_bytes))


def merge_sites(sites: Iterable[Site]) -> list[Site]:
    """Add up the sites that have the same stack, most live bytes first."""
    groups: dict[tuple[tuple[Frame, ...], bool, str], list[Site]] = defaultdict(list)
    for site in sites:
        groups[site.stack, site.native, site.heap].append(site)
    return largest_first(map(add_up, groups.values()))


def add_up(sites: Sequence[Site]) -> Site:
    """One site with the figures of all, and the stack of the first."""
    sums: dict[str, Any] = {field: sum(getattr(site, field) for site in sites) for field in _SUMMED}
    sums["labels"] = summed_portions(sites)
    return sites[0]._replace(live_error=round(sum(site.live_error**2 for site in sites) ** 0.5), **sums)

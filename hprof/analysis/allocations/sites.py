"""Orders allocation sites, and adds up those of several processes."""

from collections import defaultdict
from collections.abc import Iterable

from hprof.dumpfile.model import Frame, Site


def largest_first(sites: Iterable[Site]) -> list[Site]:
    return sorted(sites, key=lambda site: (-site.live_bytes, -site.allocated_bytes))


def merge_sites(sites: Iterable[Site]) -> list[Site]:
    """Add up the sites that have the same stack, most live bytes first."""
    groups: dict[tuple[tuple[Frame, ...], bool, str], list[Site]] = defaultdict(list)
    for site in sites:
        groups[site.stack, site.native, site.heap].append(site)
    merged = [
        group[0]._replace(
            live_error=round(sum(site.live_error**2 for site in group) ** 0.5),
            **{
                field: sum(getattr(site, field) for site in group)  # type: ignore[arg-type]
                for field in ("live_bytes", "live_count", "peak_bytes", "allocated_bytes", "allocated_count")
            },
        )
        for group in groups.values()
    ]
    return largest_first(merged)

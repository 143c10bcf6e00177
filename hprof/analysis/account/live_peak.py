"""The moment at which a process had the most bytes live, as one file's sampler or recorder knows it."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import TypeAlias

from hprof.analysis.account import thresholds
from hprof.analysis.account.files import File
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.allocations.site_labels import portions_beyond
from hprof.analysis.allocations.sites import largest_first
from hprof.analysis.rss.resident_sites import resident_sites
from hprof.dumpfile.model import Frame, Portions, Site, labelled, portions_of
from hprof.dumpfile.schema import TABLES

SiteKey: TypeAlias = tuple[tuple[Frame, ...], bool, str]


def key_of(site: Site) -> SiteKey:
    return site.stack, site.native, site.heap


def bytes_by_site(sites: Iterable[Site]) -> Counter[SiteKey]:
    sums: Counter[SiteKey] = Counter()
    for site in sites:
        sums[key_of(site)] += site.live_bytes
    return sums


class LivePeak:
    """`time_ns` is 0 if the file does not know of one. No site has more than `rss_bytes` leaves room for."""

    def __init__(self, file: File, rss_bytes: int) -> None:
        self._file, self._rss_bytes = file, rss_bytes
        self._table = file.details.table("peak_sites")
        self.time_ns: int = file.details.record("peak").get("time_ns", 0) if self._table.rows else 0

    @cached_property
    def _sites_and_times(self) -> list[tuple[Site, int]]:
        profile, found = Profile(self._file.details), []
        by_site = profile.labels.of_sites("at_peak_bytes")
        columns = (self._table[column].tolist() for column in TABLES["peak_sites"])
        for stack, native, heap, live, error, count, newest_ns in zip(*columns, strict=True):
            figures = live, error, count, live, live, count
            labels = portions_of(by_site.get((stack, native, heap), ()), live)
            site = Site(profile.stack(stack), bool(native), *figures, profile.heap_name(heap))
            found.append((labelled(site, labels), newest_ns))
        return found

    @cached_property
    def sites(self) -> list[Site]:
        sites = self._file.arrow_pool.at_peak([site for site, _ in self._sites_and_times])
        error = math.hypot(*(site.live_error for site in sites))
        # Chance in the small blocks' estimates must not be taken off the large blocks, which are exact.
        return resident_sites(
            self._file.details, sites, self._rss_bytes + round(thresholds.SURE_ERRORS * error)
        )

    @cached_property
    def freed_sites(self) -> list[Site]:
        """What each site had then beyond what the file says it has now. Empty if that is little in all."""
        if self._most_freed_bytes() < thresholds.LEAST_FREED_BYTES:
            return []
        now = bytes_by_site(self._file.sites)
        labels = {key_of(site): site.labels for site in self._file.sites}
        less = (_less(site, now[key_of(site)], labels.get(key_of(site), ())) for site in self.sites)
        freed = largest_first(site for site in less if site.live_bytes > 0)
        return freed if sum(site.live_bytes for site in freed) >= thresholds.LEAST_FREED_BYTES else []

    @cached_property
    def is_over(self) -> bool:
        """Whether much of it has been freed."""
        freed = sum(site.live_bytes for site in self.freed_sites)
        return freed > 0 and freed >= sum(site.live_bytes for site in self.sites) * thresholds.FREED_SHARE

    @cached_property
    def late_sites(self) -> set[SiteKey]:
        """Those that allocated in the run-up to the peak. The rest were there before."""
        start_ns = self._file.facts.get("start_ns", 0)
        since = self.time_ns - (self.time_ns - start_ns) * thresholds.RUN_UP_SHARE
        return {key_of(site) for site, newest_ns in self._sites_and_times if newest_ns >= since}

    def _most_freed_bytes(self) -> int:
        """By the stacks' numbers, since every process of a run is asked, and the frames take time."""
        change: Counter[tuple[int, ...]] = Counter()
        for table, sign in ((self._table, 1), (self._file.details.table("sites"), -1)):
            columns = (table[column].tolist() for column in ("live_bytes", "stack", "native", "heap"))
            for live, *key in zip(*columns, strict=True):
                change[tuple(key)] += sign * live
        return (+change).total() + self._file.arrow_pool.free_bytes


def _less(site: Site, amount: int, labels: Portions) -> Site:
    left = site.live_bytes - amount
    count = round(site.live_count * left / max(site.live_bytes, 1))
    return site._replace(
        live_bytes=left, live_count=count, labels=portions_beyond(site, labels, max(left, 0))
    )

"""Measures the peak of one test in a suite."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import hprof
from hprof_pytest import _explain, _leaks
from hprof_pytest import _thresholds as thresholds
from hprof_pytest._caches.evidence import Caches
from hprof_pytest._clock import now_ns
from hprof_pytest._explain import Finding
from hprof_pytest._holders import Holders
from hprof_pytest._profiler import FAULTS, Lease
from hprof_pytest._stacks import Stack, amount, is_the_tests, may_be_table_of_names


class Peak:
    """It lies between `least` and `most`.

    The sampler knows the peak of the whole process. That may have had an import or a one-time cache in it,
    and may be lower by what the test freed of earlier tests. Both depend on the order of the tests.
    """

    def __init__(self, lease: Lease, floor: int) -> None:
        """A peak that passes `floor` gets a snapshot."""
        self._lease, self._floor = lease, max(floor, thresholds.LEAST_PEAK_WITH_OWNERS)
        lease.sampler.reset_peak()
        self.start_ns = self.end_ns = now_ns()
        self._before = lease.sampler.live_bytes
        self.least = self.most = self.unfilled = self._seen = 0
        self._spikes: list[Finding] = []
        self._held: Any = None
        self.dump: Path | None = None

    @property
    def likeliest(self) -> int:
        return self.most if self._spikes else self.least

    def look(self) -> None:
        """On hprof's thread, as the test runs. Forks, and keeps the child in case this was the peak."""
        live = self._lease.sampler.live_bytes - self._before
        if live > max(self._floor, self._seen * thresholds.PEAK_STEP):
            self._seen = live
            self.drop_snapshot()
            try:
                path = self._lease.folder / f"{self.start_ns}.hpdump"
                self._held = self._lease.profiler.snapshot(str(path), held=True)
            except FAULTS:
                self._floor = 1 << 63  # lines only, then

    def drop_snapshot(self) -> None:
        held, self._held = self._held, None
        if held:
            held.cancel()

    def keep_snapshot(self) -> None:
        """Unless it saw too little of the peak to say who held that."""
        if self._held and 2 * self._seen >= self.most:
            held, self._held = self._held, None
            with suppress(*FAULTS):  # lines only, then
                held.write()
                if (event := held.poll(wait=True)).status == "complete":
                    self.dump = Path(event.path)
            held.cancel()

    def read(self, carefully: bool) -> None:
        """When the test has run, and before its teardown. A ranking need not be careful of small errors."""
        sampler = self._lease.sampler
        self.end_ns = now_ns()
        self._rise, gain = sampler.peak_bytes - self._before, sampler.live_bytes - self._before
        self.least = self.most = self._rise
        if carefully or abs(gain) > thresholds.LEAST_LEFT:
            survivors = self._lease.survivors(self.start_ns, self.end_ns)
            alive, own = amount(survivors), amount(_leaks.suspects(survivors))
            self.most += max(alive - gain, 0)
            self.least = max(self._rise - (alive - own), 0)

    def narrow(self, sites: list[hprof.Site], fixtures: _leaks.Fixtures) -> None:
        """By the peak of each stack, which costs more. Call it before the next test begins."""
        alive: Counter[Stack] = Counter()
        survivors = self._lease.survivors(self.start_ns, self.end_ns)
        for sample in survivors:
            alive[sample.stack] += round(sample.size * sample.weight)
        peaks: Counter[Stack] = Counter(alive)
        for site in sites:
            if site.peak_bytes > site.live_bytes:
                peaks[site.stack] += site.peak_bytes - site.live_bytes
        caches = Caches(fixtures)
        _, filled = caches.sort_out(
            _leaks.suspects(survivors), 0 if self.most > self._floor else thresholds.LEAST_LEFT
        )
        self._spikes = [
            Finding(peak, "", stack)
            for stack, peak in peaks.items()
            if is_the_tests(stack) and not (filled and filled.keys() & caches.on(stack))
        ]
        own = _explain.total(self._spikes)
        self.most = min(self.most, own)
        tables = amount(filter(may_be_table_of_names, survivors))
        self.least = max(min(self._rise - (peaks.total() - own), self.most) - tables, 0)

    def find_unfilled(self, sites: list[hprof.Site], earlier: dict[tuple[Stack, bool], hprof.Site]) -> None:
        """A large block counts as far as it is resident. If the test does not fill it, that is up to malloc:
        a fresh block is not resident, and one that another test has used is.
        """
        for site in sites:
            if site.allocated_bytes >= thresholds.LARGE_BLOCK:
                old, earlier[site.stack, site.native] = earlier.get((site.stack, site.native)), site
                total = site.allocated_bytes - (old.allocated_bytes if old else 0)
                each = total / max(site.allocated_count - (old.allocated_count if old else 0), 1)
                is_reused = thresholds.LARGE_BLOCK <= each < thresholds.ALWAYS_FRESH
                if is_reused and site.peak_bytes < each / 2 and is_the_tests(site.stack):
                    self.unfilled += total

    def lines(self, most: int) -> list[str]:
        findings: Sequence[Finding] = self._spikes
        if self.dump:
            holders, stacks = Holders(self.dump), {spike.stack for spike in self._spikes}
            held = holders.of([sample for sample in holders.samples(self.start_ns) if sample.stack in stacks])
            findings = held if 3 * _explain.total(held) >= self.most else findings
        return _explain.lines(findings, self.most, self.most / 10, most)

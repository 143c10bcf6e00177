"""Measures every test, in the process that runs them."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

import hprof
from hprof_pytest import _explain, _leaks
from hprof_pytest import _thresholds as thresholds
from hprof_pytest._explain import size
from hprof_pytest._profiler import FAULTS, Lease
from hprof_pytest._stacks import Stack
from hprof_pytest._suite import baseline
from hprof_pytest._suite.baseline import Figures
from hprof_pytest._suite.peak import Peak
from hprof_pytest._suite.survivors import Results, Window, rank_survivors


class Suite:
    """What it finds goes to `Summary` on the teardown reports, and the rest at the end."""

    def __init__(self, config: pytest.Config, fixtures: _leaks.Fixtures) -> None:
        self._config, self._fixtures = config, fixtures
        self._ranks, self._path = config.getoption("hprof"), baseline.path_of(config)
        self._baseline = baseline.read(self._path) if self._path else {}
        self._interval = thresholds.BASELINE_INTERVAL if self._path else thresholds.RANKING_INTERVAL
        self.fails_tests = self._path is not None
        self.lease: Lease | None = None
        self._pid = os.getpid()
        self._lock = threading.Lock()  # held while `_running` changes, and while hprof's thread uses it
        self._running: Peak | None = None
        self._peak: Peak | None = None
        self._highest: list[tuple[str, Peak]] = []
        self._windows: list[Window] = []
        self._large_samples: int | None = None
        self._large_sites: dict[tuple[Stack, bool], hprof.Site] = {}
        self._has_read_sites = False
        self._results = Results()

    def between_tests(self, is_last: bool) -> None:
        """Ranks what is left before the session's fixtures go, and before the table of stacks is full."""
        if not self.lease or not self.lease.profiler.running:
            return
        is_cheaper_afresh = self._has_read_sites and not self._ranks  # the next reading has fewer sites
        if self.lease.is_own and (
            is_cheaper_afresh or self.lease.profiler.counters().get("stacks.shortened")
        ):
            self._close()
        elif is_last:
            self._rank()

    def begin(self) -> None:
        if self.lease and not self.lease.profiler.running:  # a test has stopped it
            self._close()
        if self.lease is None:
            self.lease = Lease()
            self.lease.callback(self.lease.profiler.every(thresholds.LOOK_SECONDS, self._look))
        if self._peak:
            self._peak.drop_snapshot()
        if self.fails_tests and gc.isenabled():
            gc.collect(1)  # so that the collections during a test don't depend on the tests before it
        if self.fails_tests:
            self._large_samples = self.lease.profiler.counters().get("samples.large")
        self._peak = Peak(self.lease, 0 if self.fails_tests else self._bar())

    def _bar(self) -> int:
        """What a peak must pass to be among those that are explained."""
        return self._highest[-1][1].most if len(self._highest) == thresholds.EXPLAINED_PEAKS else 0

    def _look(self) -> None:
        if self._running and os.getpid() == self._pid:
            with self._lock:
                if self._running:
                    self._running.look()

    @contextmanager
    def sampling(self) -> Iterator[None]:
        if not (self.lease and self._peak):
            yield
            return
        self._running = self._peak
        try:
            with self.lease.sampling(self._interval):
                yield
        finally:
            with self._lock:
                self._running = None

    def has_run(self) -> None:
        if self.lease and self._peak and self.lease.profiler.running:
            self._peak.read(carefully=self.fails_tests)

    def judge(self, item: pytest.Item, fails_marker: bool) -> list[str]:
        """Why a test that has passed by itself fails against the baseline, if it does."""
        lease, peak = self.lease, self._peak
        if not (lease and peak and lease.profiler.running):
            return []
        key = baseline.key_of(item) if self._path else ""
        old = self._baseline.get(key)
        allowed = (old or Figures()).allowed()
        is_high = self._ranks and peak.most > max(self._bar(), thresholds.LEAST_PEAK)
        has_large = self._path and lease.profiler.counters().get("samples.large") != self._large_samples
        if is_high or has_large or (self._path and peak.most > allowed.peak):
            sites, self._has_read_sites = lease.sampler.sites(), True
            peak.narrow(sites, self._fixtures)
            peak.find_unfilled(sites, self._large_sites)
        failures = []
        if old and peak.least > allowed.peak:
            peak.keep_snapshot()
            headline = f"The test's memory peaked at {size(peak.most)}, and its baseline is {size(old.peak)}."
            failures.append("\n".join([headline, *peak.lines(5)]))
        if self._path:
            gc.collect(1)  # cheap, and keeps most garbage out of a figure that is too small for a closer look
            left, findings = _leaks.judge(lease, (peak.start_ns, peak.end_ns), allowed.left, self._fixtures)
            if old and left > allowed.left:
                headline = f"The test left {size(left)} behind, and its baseline is {size(old.left)}."
                failures.append("\n".join([headline, *_explain.lines(findings, left, left / 20)]))
            if old or not fails_marker:
                self._results.figures[key] = peak.most + peak.unfilled, left, bool(failures)
        if self._ranks:
            self._note(item.nodeid, peak)
        if failures:
            failures.append(f"If that is as it should be, delete this test's line in {self._path}.")
        return failures

    def _note(self, name: str, peak: Peak) -> None:
        self._windows.append(Window(peak.start_ns, peak.end_ns, name))
        self._results.peaks[name] = peak.likeliest, []
        if peak.most > max(self._bar(), thresholds.LEAST_PEAK):
            peak.keep_snapshot()
            self._highest = sorted([*self._highest, (name, peak)], key=lambda each: -each[1].most)
            for _, lower in self._highest[thresholds.EXPLAINED_PEAKS :]:
                if lower.dump:
                    lower.dump.unlink(missing_ok=True)
            del self._highest[thresholds.EXPLAINED_PEAKS :]

    def end(self, report: pytest.TestReport) -> None:
        if self._peak:
            self._peak.drop_snapshot()
            self._peak = None
        if os.getpid() != self._pid:  # the test has a process of its own, as under pytest-forked
            self._close()
        vars(report)["hprof_results"] = self._take()

    def finish(self) -> None:
        if self._peak:
            self._peak.drop_snapshot()
        self._close()
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput["hprof_results"] = self._take()
        elif summary := self._config.pluginmanager.get_plugin("hprof-summary"):
            summary.add(self._take())

    def _take(self) -> dict[str, Any]:
        results, self._results = self._results, Results()
        return vars(results)

    def _rank(self) -> None:
        windows, self._windows = self._windows, []
        if self.lease and windows:
            try:
                rank_survivors(self.lease, windows, self._fixtures, self._results)
            except FAULTS as error:
                self._results.notes.append(f"What {len(windows):,} tests left behind is not known: {error}")

    def _close(self) -> None:
        self._rank()
        for name, peak in self._highest:
            try:
                self._results.peaks[name] = peak.most, peak.lines(2)
            except FAULTS as error:
                self._results.notes.append(f"The owners of the peak of {name} are not known: {error}")
        self._highest, self._large_sites, self._has_read_sites = [], {}, False
        if self.lease:
            self.lease.close()
            self.lease = None

"""Measures one test that has a marker."""

import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType

import hprof
from hprof_pytest import _explain, _leaks
from hprof_pytest._clock import now_ns
from hprof_pytest._holders import Holders
from hprof_pytest._markers import Limits
from hprof_pytest._profiler import Lease

_OWN_FRAME = r"\S*\blook\(\) → local returned"


class Watch(Lease):
    """Samples while the test's body runs, and goes on seeing frees until it is closed."""

    def __init__(self, limits: Limits) -> None:
        super().__init__()
        self._limits = limits
        self._peak_dump: Path | None = None

    def judge(self, fixtures: _leaks.Fixtures) -> list[str]:
        """Why the test fails, if it does. Call this after its teardown."""
        return [failure for failure in (self._judge_peak(), self._judge_leak(fixtures)) if failure]

    @contextmanager
    def measuring(self) -> Iterator[None]:
        limits, sampler = self._limits, self.sampler
        with ExitStack() as undo:
            undo.enter_context(self.sampling(limits.interval, seed=0))
            sampler.reset_peak()
            start_ns, before = now_ns(), sampler.live_bytes
            try:
                if limits.peak is not None:
                    undo.enter_context(self._snapshot_above(before + limits.peak))
                yield
            finally:
                self._peak = sampler.peak_bytes - before
                self._window = start_ns, now_ns()
                self._sites = sampler.sites() if limits.peak is not None and self._peak > limits.peak else []

    @contextmanager
    def _snapshot_above(self, most: int) -> Iterator[None]:
        """Looks as each function returns, while its locals still hold what it allocated."""
        sampler, pid = self.sampler, os.getpid()
        once = threading.Lock()

        def look(frame: FrameType, event: str, returned: object) -> None:
            if once.locked():
                sys.setprofile(None)
            elif event.endswith("return") and sampler.live_bytes > most:
                is_first = once.acquire(blocking=False)
                if is_first and os.getpid() == pid:
                    # This frame is in the snapshot too: it holds only what nothing else may hold by now.
                    self._returning = frame.f_code.co_qualname
                    del frame
                    returned = returned if event == "return" else None
                    self._snapshot_peak()

        if sys.getprofile() or threading.getprofile():  # a time profiler is at work: lines only, then
            yield
            return
        threading.setprofile(look)
        sys.setprofile(look)
        try:
            yield
        finally:
            if sys.getprofile() is look:
                sys.setprofile(None)
            threading.setprofile(None)
            once.acquire(blocking=False)  # tells the threads that outlive the test

    def _snapshot_peak(self) -> None:
        try:
            self._peak_dump = self.snapshot("peak")
        except hprof.Error as error:
            print(f"hprof: {error}", file=sys.stderr)

    def _judge_peak(self) -> str | None:
        limit = self._limits.peak
        if limit is None or self._peak <= limit:
            return None
        peak, most = map(_explain.size, (self._peak, limit))
        headline = f"The test's memory peaked at {peak}, over its limit of {most}."
        if self._peak_dump:
            holders = Holders(self._peak_dump)
            samples = _leaks.suspects(holders.samples(self._window[0]))
            if lines := _explain.lines(holders.of(samples), self._peak, limit / 20):
                returned = f"what {self._returning}() returns"
                return "\n".join([headline, *(re.sub(_OWN_FRAME, returned, line) for line in lines)])
        spikes = (_explain.Finding(site.peak_bytes, "", site.stack) for site in self._sites)
        return "\n".join([headline, *_explain.lines(spikes, self._peak, limit / 20)])

    def _judge_leak(self, fixtures: _leaks.Fixtures) -> str | None:
        allowed = self._limits.leak
        if allowed is None or not self.profiler.running:
            return None
        leaked, findings = _leaks.judge(self, self._window, allowed, fixtures)
        if leaked <= allowed:
            return None
        headline = f"The test leaked {_explain.size(leaked)}, and may leave {_explain.size(allowed)}."
        return "\n".join([headline, *_explain.lines(findings, leaked, leaked / 20)])

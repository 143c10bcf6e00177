"""Measures one test."""

import gc
import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType

import hprof
from hprof_pytest import _explain
from hprof_pytest._markers import Limits

_BLOCKS = ("object", "native")
_clear_caches = getattr(sys, "_clear_internal_caches", None) or vars(sys)["_clear_type_cache"]
_OWN_FRAME = r"\S*\blook\(\) → local returned"


class Watch(ExitStack):
    """Samples while the test's body runs, and goes on seeing frees until it is closed."""

    def judge(self) -> str | None:
        """Why the test fails, if it does. Call this after its teardown."""
        try:
            failures = (self._judge_peak(), self._judge_leak())
        except (hprof.Error, OSError, MemoryError) as error:
            return f"hprof could not judge this test's memory: {error!r}"
        return "\n\n".join(filter(None, failures)) or None

    @contextmanager
    def measuring(self, limits: Limits) -> Iterator[None]:
        self._limits = limits
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="hprof-pytest-")))
        self._profiler = hprof.current() or self.enter_context(self._start())
        sampler = self._sampler = self._profiler.sampler
        was_running, interval = sampler.running, sampler.interval
        with ExitStack() as undo:
            undo.callback(sampler.start, interval) if was_running else undo.callback(sampler.stop)
            sampler.start(limits.interval, seed=0)
            sampler.reset_peak()
            start_ns, before = time.time_ns(), sampler.live_bytes
            try:
                if limits.peak is not None:
                    undo.enter_context(self._snapshot_above(before + limits.peak))
                yield
            finally:
                self._peak = sampler.peak_bytes - before
                self._window = {"time_origin_ns": start_ns, "time_extent_ns": time.time_ns() - start_ns}
                self._sites = sampler.sites() if limits.peak is not None and self._peak > limits.peak else []

    def _start(self) -> hprof.Profiler:
        """A profiler that writes nothing by itself, and that the test's child processes don't inherit."""
        environment = dict(os.environ)
        settings = {"output_dir": str(self._folder), "sampling.enabled": False, "oom.enabled": False}
        profiler = hprof.start(settings)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        return profiler

    @contextmanager
    def _snapshot_above(self, most: int) -> Iterator[None]:
        """Looks as each function returns, while its locals still hold what it allocated."""
        sampler, pid = self._sampler, os.getpid()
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
                    self._snapshot("peak")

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

    def _snapshot(self, name: str) -> None:
        try:
            self._profiler.snapshot(self._folder / f"{name}.hpdump", sync=True, full_gc=False)
        except hprof.Error as error:
            print(f"hprof: {error}", file=sys.stderr)

    def _judge_peak(self) -> str | None:
        limit = self._limits.peak
        if limit is None or self._peak <= limit:
            return None
        peak, most = map(_explain.size, (self._peak, limit))
        headline = f"The test's memory peaked at {peak}, over its limit of {most}."
        lines = holdings.lines(limit / 20) if (holdings := self._load("peak")) else []
        lines = [re.sub(_OWN_FRAME, f"what {self._returning}() returns", line) for line in lines]
        return "\n".join([headline, *(lines or _explain.peaks(self._sites, limit / 20))])

    def _judge_leak(self) -> str | None:
        allowed = self._limits.leak
        if allowed is None or not self._profiler.running:
            return None
        gc.collect()
        gc.collect()  # what the first one's finalizers let go
        _clear_caches()
        samples = self._sampler.samples(kind=_BLOCKS, **self._window)
        if (
            sum(sample.size * sample.weight for sample in samples if _explain.is_the_tests(sample.stack))
            <= allowed
        ):
            return None
        del samples
        self._snapshot("leak")
        if (holdings := self._load("leak")) is None:
            return "The test seems to leak, but no snapshot could be taken to tell."
        if (leaked := holdings.leaked_bytes(allowed)) <= allowed:
            return None
        headline = f"The test leaked {_explain.size(leaked)}, and may leave {_explain.size(allowed)}."
        return "\n".join([headline, *holdings.lines(leaked / 20)])

    def _load(self, name: str) -> _explain.Holdings | None:
        """The snapshot, with only the samples of the test's body."""
        path = self._folder / f"{name}.hpdump"
        if not path.exists():
            return None
        return _explain.Holdings(hprof.load(path).filtered(kind=_BLOCKS, **self._window))

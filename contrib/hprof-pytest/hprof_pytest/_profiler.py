"""The profiler that the plugin measures with: the process's own if it has one, else one started here."""

import gc
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import hprof

BLOCKS = ("object", "native")
FAULTS = (hprof.Error, OSError, MemoryError)
_clear_caches = getattr(sys, "_clear_internal_caches", None) or vars(sys)["_clear_type_cache"]


class Lease(ExitStack):
    """A running profiler and a folder for its snapshots, until this is closed."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="hprof-pytest-")))
        self.is_own = hprof.current() is None
        self.profiler = hprof.current() or self.enter_context(self._start())
        self.sampler = self.profiler.sampler

    def _start(self) -> hprof.Profiler:
        """A profiler that writes nothing by itself, and that the test's child processes don't inherit."""
        environment = dict(os.environ)
        off = dict.fromkeys(("sampling.enabled", "oom.enabled", "spaces.enabled", "leaks.enabled"), False)
        profiler = hprof.start({"output_dir": str(self.folder), **off})
        # That plugin would wrap the frameworks that the tests test.
        profiler.configure({"plugins.disable": [*profiler.config["plugins.disable"], "frameworks"]})
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        return profiler

    @contextmanager
    def sampling(self, interval: int | None, seed: int | None = None) -> Iterator[None]:
        """At that interval, or with None not at all; and afterwards as before."""
        before = self.sampler.interval if self.sampler.running else None
        self._sample(interval, seed)
        try:
            yield
        finally:
            self._sample(before)

    def _sample(self, interval: int | None, seed: int | None = None) -> None:
        if not self.profiler.running:  # a test has stopped it
            return
        if interval is None:
            self.sampler.stop()
        else:
            self.sampler.start(interval, seed=seed)

    def survivors(self, start_ns: int, end_ns: int) -> list[hprof.Sample]:
        """Without their addresses: to a snapshot, a number that points to a block may be its owner."""
        found = self.sampler.samples(
            kind=BLOCKS, time_origin_ns=start_ns, time_extent_ns=max(end_ns - start_ns, 0)
        )
        return [sample._replace(address=0) for sample in found]

    def snapshot(self, name: str) -> Path:
        path = self.folder / f"{name}.hpdump"
        self.profiler.snapshot(path, sync=True, full_gc=False)
        return path


def collect() -> None:
    gc.collect()
    _clear_caches()

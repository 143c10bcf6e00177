"""Samples allocations, and reads what has been sampled."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hprof.config.option import Option
from hprof.engine.context import Context, Part
from hprof.engine.delivery.events import EventRelay
from hprof.engine.own_code import own_code
from hprof.engine.process import identity
from hprof.errors import Error
from hprof.native import _core

if TYPE_CHECKING:
    from hprof.dumpfile.model import Sample, Site

# What the core can take.
_INTERVAL = Option("interval", "size", None, minimum=1, maximum="2GiB")
_STACK_DEPTH = Option("stack_depth", "int", None, minimum=1, maximum=512)


class Sampler(Part):
    """`profiler.sampler`. Each sample keeps the interval that it was taken at, so changes bias nothing."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._tables = context.part(EventRelay).tables
        self._running = False
        self._interval, self._stack_depth, self._native = 512 * 1024, 128, True

    @property
    def running(self) -> bool:
        return self._running

    @property
    def interval(self) -> int:
        """The mean number of bytes between samples."""
        return self._interval

    @property
    def live_bytes(self) -> int:
        """The estimate of what all sites hold now."""
        _core.check_hooks()
        return _core.read_totals()[0]

    @property
    def peak_bytes(self) -> int:
        """The highest that `live_bytes` has been."""
        return _core.read_totals()[1]

    def reset_peak(self) -> None:
        """Lower `peak_bytes`, and each site's, to what is live now."""
        _core.reset_peaks()

    def start(
        self,
        interval: int | str | None = None,
        *,
        stack_depth: int | None = None,
        native: bool | None = None,
        seed: int | None = None,
    ) -> None:
        """Start sampling, or change how it is done. What is left out stays as it was.

        `seed` makes the draws of this thread, and of threads that start later, repeatable.
        """
        with own_code:
            self._context.require_running()
            interval = self._interval if interval is None else int(_INTERVAL.parse(interval))
            depth = self._stack_depth if stack_depth is None else int(_STACK_DEPTH.parse(stack_depth))
            if not isinstance(seed, int | None):
                raise Error(f"seed = {seed!r}: expected a whole number")
            self._interval, self._stack_depth = interval, depth
            self._native = self._native if native is None else bool(native)
            self._running = True
            _core.set_sampling(interval, depth, self._native)
        if seed is not None:
            _core.seed_sampling(seed)

    def stop(self) -> None:
        """Take no more samples. Those that are live can still be read, and go when they are freed."""
        if self._running:
            self._running = False
            _core.set_sampling(0, self._stack_depth, self._native)

    def sites(self) -> list[Site]:
        """What each stack has allocated, with the most live bytes first."""
        with own_code:
            self._require_tables()
            return sorted(self._tables.sites(), key=lambda site: (-site.live_bytes, -site.allocated_bytes))

    def samples(self, **conditions: object) -> list[Sample]:
        """The live blocks and stack samples that meet every condition, oldest first.

        The conditions are `kind`, `pid`, `thread_id`, `interpreter_id`, `state`, `heap`, `truncated`,
        `function`, `file`, `labels`, `time_origin_ns` and `time_extent_ns`.
        """
        with own_code:
            from hprof.dumpfile.filter import SampleFilter

            self._require_tables()
            wanted = SampleFilter.of(**conditions)
            start_ns = identity.start_time_ns() if wanted.time_origin_ns is None else 0  # it reads /proc
            found = self._tables.samples(*wanted.time_range(start_ns))
            return sorted(
                (sample for sample in found if wanted.matches(sample, start_ns)),
                key=lambda sample: (sample.time_ns, sample.id),
            )

    def _require_tables(self) -> None:
        if self._context.has_stopped:
            raise Error("this profiler has stopped, and its samples are gone: read them before it stops")

    def _close(self) -> None:
        self._running = False

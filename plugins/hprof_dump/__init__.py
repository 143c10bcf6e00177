"""Decides when to take a snapshot: at exit, near the peak, on a signal, and on a timer."""

import os
import time
from collections.abc import Callable

import hprof

# A child process that lives no longer, and grows no more, than this leaves no dump.
_SHORT_LIFE_SECONDS = 5.0
_SMALL_GROWTH_BYTES = 16 << 20


class _Schedule:
    def __init__(self, profiler: hprof.Profiler) -> None:
        self.profiler = profiler
        self._cancellers: dict[str, Callable[[], object]] = {}
        self.begin_life()

    def begin_life(self) -> None:
        self._born = time.monotonic()
        self._bytes_at_birth = resident_bytes()

    def is_worth_a_dump(self) -> bool:
        if not self.profiler.is_child or time.monotonic() - self._born > _SHORT_LIFE_SECONDS:
            return True
        return resident_bytes() - self._bytes_at_birth > _SMALL_GROWTH_BYTES


def resident_bytes() -> int:
    """What the process has written to: a forked child's shared files come back page by page, unasked."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            _, resident, shared, *_ = map(int, file.read().split())
    except (OSError, ValueError):
        return 0
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE")


_schedule: _Schedule | None = None


@hprof.hookimpl
def hprof_options() -> list[hprof.Option]:
    return [
        hprof.Option("dump.at_exit", "bool", False, "Take a snapshot when the process ends."),
        hprof.Option("dump.peak", "bool", False, "Keep a snapshot from near the peak of memory use."),
    ]


@hprof.hookimpl
def hprof_start(profiler: hprof.Profiler) -> None:
    global _schedule
    _schedule = _Schedule(profiler)


@hprof.hookimpl
def hprof_fork() -> None:
    if _schedule is not None:
        _schedule.begin_life()


@hprof.hookimpl(tryfirst=True)  # while the other plugins still sample
def hprof_stop(profiler: hprof.Profiler) -> None:
    if profiler.exiting and profiler.config["dump.at_exit"] and _schedule and _schedule.is_worth_a_dump():
        profiler.snapshot(reason="exit", sync=True)

"""Decides when to take a snapshot: at exit, near the peak, on a signal, and on a timer."""

import atexit
import contextlib
import os
import threading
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
        self.owes_exit_dump = True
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
    if _schedule is None:
        # This runs just before the exit handlers do, and the handler that was registered last runs first.
        with contextlib.suppress(AttributeError, RuntimeError):
            threading._register_atexit(atexit.register, _before_exit_handlers)  # type: ignore[attr-defined]
    _schedule = _Schedule(profiler)


@hprof.hookimpl
def hprof_fork() -> None:
    if _schedule is not None:
        _schedule.begin_life()


@hprof.hookimpl(tryfirst=True)  # while the other plugins still sample
def hprof_stop(profiler: hprof.Profiler) -> None:
    if profiler.exiting:
        _dump_at_exit()
    if _schedule is not None:
        _schedule.owes_exit_dump = False


def _before_exit_handlers() -> None:
    """Exit handlers, such as those of `weakref.finalize` and pyplot, free the very things that leaked."""
    with contextlib.suppress(Exception):  # `hprof_stop` tries again, where a failure is reported
        _dump_at_exit()


def _dump_at_exit() -> None:
    if _schedule is None or not _schedule.owes_exit_dump:
        return
    if _schedule.profiler.config["dump.at_exit"] and _schedule.is_worth_a_dump():
        _schedule.profiler.snapshot(reason="exit", sync=True)
        _schedule.owes_exit_dump = False

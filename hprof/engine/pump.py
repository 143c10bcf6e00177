"""The Python side of the pump: the native thread that hands events to plugins and runs their timers."""

from __future__ import annotations

import _thread
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from hprof.errors import Error
from hprof.native import _core
from hprof.notice import warn_once

if TYPE_CHECKING:
    from hprof.engine.profiler import Profiler


class _Timer:
    def __init__(self, seconds: float, callback: Callable[[], object]) -> None:
        self.seconds = seconds
        self.callback = callback
        self.due = time.monotonic() + seconds


class Pump:
    """Drains the parts whenever the core wakes it, and sleeps without the GIL in between."""

    def __init__(self, profiler: Profiler) -> None:
        self._profiler = profiler
        self._timers: dict[_Timer, None] = {}

    def start(self) -> None:
        """Also in a forked child, where the thread is gone."""
        if sys.version_info < (3, 13):
            # There the first thread to import this module becomes its main thread, and a plugin might.
            import threading  # noqa: F401
        try:
            _core.start_pump(self._round)
        except OSError as error:
            warn_once(
                f"no thread could be started ({error.strerror}): events wait for flush(), and timers stand"
            )

    def stop(self) -> bool:
        """False if a slow plugin keeps the thread, which then ends as soon as that returns."""
        self._timers.clear()
        return _core.stop_pump()

    def every(self, seconds: float, callback: Callable[[], object]) -> Callable[[], None]:
        if not seconds > 0:
            raise Error(f"every() needs a time above 0 seconds, not {seconds!r}")
        timer = _Timer(seconds, callback)
        self._timers[timer] = None
        _core.wake_pump()
        return lambda: self._timers.pop(timer, None)

    def _round(self) -> float | None:
        with self._profiler._turns.take(patience=0) as is_alone:
            if not is_alone:  # waiting here would hold up a fork by the thread whose turn it is
                return 0.02
            try:
                self._profiler._drain()
                for timer in list(self._timers):
                    if timer.due <= time.monotonic() and timer in self._timers:
                        self._run(timer)
            finally:
                _leave_no_dummy_thread()
        due = [timer.due for timer in list(self._timers)]
        return min(due) - time.monotonic() if due else None

    def _run(self, timer: _Timer) -> None:
        try:
            timer.callback()
        except MemoryError:
            _core.count("pump.out_of_memory")
        except BaseException as error:
            self._timers.pop(timer, None)
            name = getattr(timer.callback, "__qualname__", type(timer.callback).__name__)
            warn_once(f"the timer {name} raised {type(error).__name__}, and is cancelled: {error}")
        # Keeps the beat, but a turn that was missed is not made up for.
        now = time.monotonic()
        timer.due += timer.seconds
        if timer.due <= now:
            timer.due = now + timer.seconds


def _leave_no_dummy_thread() -> None:
    """A plugin that logs calls `threading.current_thread()`, which lists the pump there for good."""
    threading = sys.modules.get("threading")
    get_ident = getattr(threading, "get_ident", _thread.get_ident)  # gevent's differs
    getattr(threading, "_active", {}).pop(get_ident(), None)

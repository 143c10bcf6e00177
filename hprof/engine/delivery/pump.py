"""The Python side of the pump: the native thread that hands events to plugins and runs their timers."""

from __future__ import annotations

import sys
import time
from _thread import get_ident
from collections.abc import Callable
from typing import TYPE_CHECKING

from hprof.engine.delivery.hang_detection import Stopwatch, patience_for
from hprof.errors import Error
from hprof.native import _core
from hprof.notice import warn_once

if TYPE_CHECKING:
    from hprof.engine.context import Context


class _Timer:
    def __init__(self, seconds: float, callback: Callable[[], object]) -> None:
        self.seconds = seconds
        self.callback = callback
        self.due = time.monotonic() + seconds
        self.name = getattr(callback, "__qualname__", type(callback).__name__)


class _Round:
    def __init__(self) -> None:
        self.thread = get_ident()
        self.timer: _Timer | None = None
        self.stopwatch = Stopwatch()


class Pump:
    """Drains the parts whenever the core wakes it, and sleeps without the GIL in between.

    `revoke_locks` takes the engine's locks from a round that hangs, so that the next one can run.
    """

    def __init__(self, context: Context, drain: Callable[[], None], revoke_locks: Callable[[], None]) -> None:
        self._context = context
        self._drain = drain
        self._revoke_locks = revoke_locks
        self._timers: dict[_Timer, None] = {}
        self._current: _Round | None = None

    def start(self) -> None:
        """Also in a forked child, where the thread is gone."""
        self._current = None
        if sys.version_info < (3, 13):
            # There the first thread to import this module becomes its main thread, and a plugin might.
            import threading  # noqa: F401
        try:
            _core.start_pump(self._round)
        except OSError as error:
            warn_once(
                f"no thread could be started ({error.strerror}): events wait for flush(), and timers stand"
            )

    def stop(self) -> None:
        """Returns when the last round has ended, or has been given up as hung."""
        self._timers.clear()
        _core.stop_pump()
        while not _core.on_pump() and self._is_held_by_plugin():
            with self._context.lock.hold(patience=0.05):
                self._give_up_if_hung()

    def every(self, seconds: float, callback: Callable[[], object]) -> Callable[[], None]:
        if not seconds > 0:
            raise Error(f"every() needs a time above 0 seconds, not {seconds!r}")
        timer = _Timer(seconds, callback)
        self._timers[timer] = None
        _core.plan_round(seconds)
        return lambda: self._timers.pop(timer, None)

    def _round(self) -> float | None:
        with self._context.lock.hold(patience=0) as is_held:
            if not is_held:  # waiting here would hold up a fork by the thread that has the lock
                self._give_up_if_hung()
                return 0.02
            self._current = this = _Round()
            try:
                self._drain()
                for timer in list(self._timers):
                    if timer.due <= time.monotonic() and timer in self._timers:
                        this.timer = timer
                        self._run(timer)
            finally:
                if self._current is this:
                    self._current = None
                _leave_no_dummy_thread()
        due = [timer.due for timer in list(self._timers)]
        return min(due) - time.monotonic() if due else None

    def _is_held_by_plugin(self) -> bool:
        return (current := self._current) is not None and bool(current.timer or self._calls_of(current))

    def _calls_of(self, round: _Round) -> list[tuple[str, str]]:
        plugins = self._context.plugins.states()
        return [(plugin.name, hook) for plugin in plugins if (hook := plugin.callers.get(round.thread))]

    def _give_up_if_hung(self) -> None:
        """Called again and again while another thread is in a round."""
        if (round := self._current) is None:
            return
        timer, calls = round.timer, self._calls_of(round)
        if round.stopwatch.seconds_at((timer, calls)) < patience_for([hook for _, hook in calls]):
            return
        if not self._context.plugins.set_aside_hung(round.thread):
            if timer is None:
                return
            self._timers.pop(timer, None)
            warn_once(f"the timer {timer.name} does not return, and is cancelled")
        _core.count("pump.rounds_given_up")
        self._current = None
        _core.interrupt_thread(round.thread)  # in a loop, it would take half of the program's time
        self._revoke_locks()

    def _run(self, timer: _Timer) -> None:
        try:
            timer.callback()
        except MemoryError:
            _core.count("pump.out_of_memory")
        except BaseException as error:
            if self._current is None or self._current.timer is not timer:
                raise  # this round was given up
            self._timers.pop(timer, None)
            warn_once(f"the timer {timer.name} raised {type(error).__name__}, and is cancelled: {error}")
        # Keeps the beat, but a call that was missed is not made up for.
        now = time.monotonic()
        timer.due += timer.seconds
        if timer.due <= now:
            timer.due = now + timer.seconds


def _leave_no_dummy_thread() -> None:
    """A plugin that logs calls `threading.current_thread()`, which lists the pump there for good."""
    threading = sys.modules.get("threading")
    identifier = getattr(threading, "get_ident", get_ident)()  # gevent's differs
    getattr(threading, "_active", {}).pop(identifier, None)

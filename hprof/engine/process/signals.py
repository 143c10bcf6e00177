"""Calls back on the pump when a signal has arrived."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
from collections.abc import Callable

from hprof.engine.context import Context, Part
from hprof.errors import Error
from hprof.native import _core

# These can't be caught, or report a fault that comes again as soon as its handler returns.
_UNFIT = frozenset(getattr(_signal, f"SIG{name}") for name in ("KILL", "STOP", "SEGV", "BUS", "ILL", "FPE"))
_RENEWAL_SECONDS = 1.0


class Signals(Part):
    """A server's workers often reset their signals, after which this one would end them: so it is renewed."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._listeners: dict[object, tuple[int, Callable[[], object]]] = {}

    def listen(self, number: int, callback: Callable[[], object]) -> Callable[[], None]:
        if number in _UNFIT or number not in _signal.valid_signals():
            raise Error(f"signal {number!r} can't be listened for")
        _core.catch_signal(number, True)
        stop_renewing = self._context.every(_RENEWAL_SECONDS, lambda: _core.catch_signal(number, True))
        self._listeners[stop_renewing] = number, callback

        def cancel() -> None:
            stop_renewing()
            self._listeners.pop(stop_renewing, None)
            if number not in self._numbers():
                _core.catch_signal(number, False)

        return cancel

    def _numbers(self) -> set[int]:
        return {number for number, _ in self._listeners.values()}

    def _drain(self) -> None:
        arrived = set(filter(_core.take_signal, self._numbers()))
        for number, callback in list(self._listeners.values()):
            if number in arrived:
                callback()

    def _close(self) -> None:
        for number in self._numbers():
            _core.catch_signal(number, False)
        self._listeners.clear()

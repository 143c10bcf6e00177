"""Makes a profiler's parts on first use, and passes the engine's calls on to them."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from hprof.engine.context import Context, Part, PartType
from hprof.engine.own_code import own_code
from hprof.errors import Error
from hprof.native import _core
from hprof.notice import warn_once


class PartRegistry:
    """Parts are called in the order that they were made in, and closed in the opposite one."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._made: dict[type[Part], Part] = {}

    def get(self, kind: type[PartType]) -> PartType:
        if kind not in self._made:
            if self._context.has_stopped:  # while it is only stopping, parts may still be made
                self._context.require_running()
            with own_code:
                self._made.setdefault(kind, kind(self._context))  # another thread may have been faster
        return cast(PartType, self._made[kind])

    def drain(self) -> None:
        self._call_each(lambda part: part._drain)

    def settings_changed(self) -> None:
        self._call_each(lambda part: part._settings_changed)

    def after_fork(self) -> None:
        self._call_each(lambda part: part._after_fork)

    def close(self) -> None:
        self._call_each(lambda part: part._close, reverse=True)

    def _call_each(self, method_of: Callable[[Part], Callable[[], None]], reverse: bool = False) -> None:
        """A part that fails must not stop the others, or the program."""
        for part in list(self._made.values())[:: -1 if reverse else 1]:
            if self._context.has_stopped:
                return
            try:
                method_of(part)()
            except MemoryError:
                _core.count("pump.out_of_memory")
            except Error as error:
                warn_once(str(error))
            except Exception as error:
                where = method_of(part).__qualname__
                warn_once(f"internal error in {where}: {type(error).__name__}: {error}")

"""Has snapshots measure where the resident memory is, and keeps what providers add to that."""

from __future__ import annotations

import contextlib

from hprof.engine.context import Context, Part
from hprof.engine.lock import BusyError
from hprof.native import _core
from hprof.notice import warn_once

_HOOK = "hprof_memory_dump"


class Spaces(Part):
    """`profiler.spaces`. While it is started, every dump has a tree of spaces."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._is_started = self._is_asking = False
        self._providers: frozenset[str] = frozenset()
        self._is_stale = False
        _core.want_spaces(False)

    def start(self) -> None:
        self._is_started = True
        _core.want_spaces(True)
        self._ask_soon()

    def stop(self) -> None:
        self._is_started = False
        _core.want_spaces(False)
        _core.provide_spaces(None)

    def refresh(self, reason: str = "periodic") -> None:
        """Ask the providers now. A dump that is taken where no Python can run has their latest answers."""
        if not self._is_started or not self._context.plugins.implements(_HOOK):
            return
        with contextlib.suppress(BusyError), self._context.lock.hold(patience=2):
            if self._is_asking:  # a provider may take a snapshot
                return
            self._is_asking, self._is_stale = True, False
            try:
                self._ask(reason)
            finally:
                self._is_asking = False

    def _ask(self, reason: str) -> None:
        import msgpack

        from hprof.hooks.memory_dump import MemoryDump, added_spaces

        dump = MemoryDump(reason)
        self._context.plugins.call(_HOOK, dump=dump)
        spaces = added_spaces(dump)
        while True:
            try:
                return _core.provide_spaces(msgpack.packb(spaces, unicode_errors="replace"))
            except ValueError:
                warn_once("providers added more spaces than a dump holds: the smallest are left out")
                spaces.sort(key=lambda space: (-space.get("resident_bytes", 0), -space.get("size_bytes", 0)))
                del spaces[len(spaces) * 3 // 4 :]

    def _ask_soon(self) -> None:
        """Not at once: a new provider has not had its `hprof_start` yet."""
        self._is_stale = bool(self._providers)
        if self._is_stale:
            _core.wake_pump()

    def _settings_changed(self) -> None:
        states = self._context.plugins.states()
        providers = frozenset(each.name for each in states if each.state == "active" and _HOOK in each.hooks)
        if self._providers - providers:
            _core.provide_spaces(None)
        if providers != self._providers:
            self._providers = providers
            self._ask_soon()

    def _drain(self) -> None:
        if self._is_stale and self._context.running:
            self.refresh()

    def _after_fork(self) -> None:
        self._is_asking = False

    def _close(self) -> None:
        _core.provide_spaces(None)
        _core.want_spaces(True)  # as it is for a snapshot without a profiler

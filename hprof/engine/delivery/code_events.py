"""Hands code events to plugins. Nothing is watched unless one of them implements `hprof_code`."""

from __future__ import annotations

from hprof.engine.context import Part
from hprof.native import _core


class CodeRelay(Part):
    _listeners: frozenset[str] = frozenset()

    def _settings_changed(self) -> None:
        states = self._context.plugins.states()
        listeners = frozenset(
            plugin.name for plugin in states if plugin.state == "active" and "hprof_code" in plugin.hooks
        )
        if listeners != self._listeners:
            self._listeners = listeners
            _core.want_code_events(bool(listeners))

    def _drain(self) -> None:
        if self._listeners and (rows := _core.take_code_events()):
            from hprof.hooks.events import CodeEvent

            self._context.plugins.call("hprof_code", events=tuple(CodeEvent(*row) for row in rows))

    def _after_fork(self) -> None:
        _core.take_code_events()  # the parent delivers these

    def _close(self) -> None:
        _core.want_code_events(False)

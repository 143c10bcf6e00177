"""Applies the config file to the running profiler each time it is saved."""

from __future__ import annotations

from collections.abc import Callable

from hprof.config.mistakes import tell_once
from hprof.engine.delivery.pump import Pump
from hprof.errors import ConfigError
from hprof.native import _core
from hprof.notice import warn


class ConfigWatcher:
    def __init__(self, pump: Pump, apply: Callable[[], None]) -> None:
        self._pump = pump
        self._apply = apply
        self._file: str | None = None
        self._cancel: Callable[[], None] = lambda: None

    def watch(self, file: str | None) -> None:
        """Call this before the file is read, so that no save falls between the two."""
        if file == self._file:
            return
        self._cancel()
        self._file = file
        if file is not None:
            try:
                from hprof.config.reload import POLL_SECONDS, Reloader
            except ImportError as error:
                tell_once(f"changes to {file} will not be noticed: {error}")
                return
            reloader = Reloader(file)
            self._cancel = self._pump.every(
                POLL_SECONDS, lambda: self._reload() if reloader.saved() else None
            )

    def _reload(self) -> None:
        try:
            self._apply()
        except ConfigError as error:
            _core.count("config.refused")
            warn(f"{error}; keeping the last good config")
        else:
            _core.count("config.reloads")

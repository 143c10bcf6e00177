"""Answers commands such as `hprof snapshot` and `hprof top`, on the pump. See protocol.py."""

from __future__ import annotations

import os
import sys

from hprof.engine.context import Context, Part
from hprof.engine.control.protocol import socket_paths
from hprof.native import _core
from hprof.system import proc


class RequestListener(Part):
    """Until a command calls, this costs neither a descriptor nor the import of what answers it."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._listen()

    def _listen(self) -> None:
        try:
            paths = socket_paths(os.getpid(), proc.start_ticks())
        except OSError:  # without /proc, no command could find this process either
            _core.ignore_callers()
        else:
            _core.watch_for_callers(*map(os.fsencode, paths))

    def _drain(self) -> None:
        while _core.on_pump() and (path := _core.take_caller()):
            from hprof.engine.control.requests import serve

            serve(self._context, path)

    def _after_fork(self) -> None:
        if hang_up_all := getattr(sys.modules.get("hprof.engine.control.requests"), "hang_up_all", None):
            hang_up_all()
        self._listen()

    def _close(self) -> None:
        _core.ignore_callers()

"""Answers commands such as `hprof snapshot` and `hprof top`, on the pump. See rendezvous.py."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from hprof.engine import identity
from hprof.engine.part import Part
from hprof.engine.rendezvous import socket_paths
from hprof.native import _core

if TYPE_CHECKING:
    from hprof.engine.profiler import Profiler


class Control(Part):
    """Until a command calls, this costs neither a descriptor nor the import of what answers it."""

    def __init__(self, profiler: Profiler) -> None:
        super().__init__(profiler)
        self._listen()

    def _listen(self) -> None:
        try:
            paths = socket_paths(os.getpid(), identity.start_ticks())
        except OSError:  # without /proc, no command could find this process either
            _core.ignore_callers()
        else:
            _core.watch_for_callers(*map(os.fsencode, paths))

    def _drain(self) -> None:
        while _core.on_pump() and (path := _core.take_caller()):
            from hprof.engine.requests import serve

            serve(self._profiler, path)

    def _after_fork(self) -> None:
        if hang_up_all := getattr(sys.modules.get("hprof.engine.requests"), "hang_up_all", None):
            hang_up_all()
        self._listen()

    def _close(self) -> None:
        _core.ignore_callers()

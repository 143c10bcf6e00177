"""`hprof.snapshot`, which works with or without a profiler."""

from __future__ import annotations

import _thread
import atexit
import os
import time
from typing import TYPE_CHECKING, Any

from hprof.config.sources import Sources
from hprof.engine import context
from hprof.engine.own_code import own_code
from hprof.engine.snapshot.snapshots import Snapshots
from hprof.engine.snapshot.taker import POLL_SECONDS, SnapshotTaker
from hprof.hooks import setup

if TYPE_CHECKING:
    from hprof.config.resolve import Config
    from hprof.engine.snapshot.targets import Destination
    from hprof.hooks.events import DumpEvent
    from hprof.hooks.manager import PluginManager


def snapshot(target: Destination = None, **options: Any) -> DumpEvent:
    """Write a dump of this process to a path, a binary stream or a write callback.

    The options are those of `[dump]`, and: `format`, the name of an exporter; `progress(done, total)`,
    which is given counts of objects; `on_done(event)`. The dump is complete on return, or DumpError is
    raised. With `sync=False` the call returns after the fork, and the event's status may be "running".
    While a profiler runs, the dump has its samples, and no target means its output folder.
    """
    with own_code:
        taker = running.part(Snapshots) if (running := context.current) else _without_profiler
        return taker.take(target, "manual", **options)


class _WithoutProfiler(SnapshotTaker):
    """Plugins are loaded for their layouts and formats, but not started."""

    def __init__(self) -> None:
        super().__init__()
        self._watching = _thread.allocate_lock()
        self._is_registered = False

    def _plugins_and_config(self) -> tuple[PluginManager, Config]:
        return setup.configure(Sources.from_environment())

    def _prepare(self, reason: str) -> None:
        """Only a profiler has providers to ask."""

    def _watch(self) -> None:
        if not self._is_registered:
            self._is_registered = True
            atexit.register(self._watch_until_done)
            os.register_at_fork(after_in_child=self._after_fork)
        try:
            _thread.start_new_thread(self._watch_until_done, ())
        except RuntimeError:
            self._watch_until_done()

    def _watch_until_done(self) -> None:
        with self._watching, own_code:
            while self._running:
                time.sleep(POLL_SECONDS / 5)
                self._poll()

    def _after_fork(self) -> None:
        self._watching = _thread.allocate_lock()
        self._leave_jobs_to_parent()


_without_profiler = _WithoutProfiler()

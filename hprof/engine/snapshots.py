"""Takes the snapshots that Python code asks for, and keeps the core ready for those that it can't."""

from __future__ import annotations

import _thread
import atexit
import os
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO

from hprof.config.sources import Sources
from hprof.engine import dump_settings
from hprof.engine.dump_taker import POLL_SECONDS, OnDone, Taker
from hprof.engine.own_code import own_code
from hprof.engine.part import Part
from hprof.hooks import setup
from hprof.hooks.events import DumpEvent
from hprof.native import _core

if TYPE_CHECKING:
    from hprof.config.resolve import Config
    from hprof.engine.dump_targets import Target
    from hprof.engine.profiler import Profiler
    from hprof.hooks.manager import PluginManager


Destination = str | bytes | os.PathLike[str] | BinaryIO | Callable[[bytes], object] | None

_TRIGGERS_ON_PUMP = ("dump.every", "dump.peak", "dump.signal")


def snapshot(target: Destination = None, **options: Any) -> DumpEvent:
    """Write a dump of this process to a path, a binary stream or a write callback.

    The options are those of `[dump]`, and: `format`, the name of an exporter; `progress(done, total)`,
    which is given counts of objects; `on_done(event)`. The dump is complete on return, or DumpError is
    raised. With `sync=False` the call returns after the fork, and the event's status may be "running".
    While a profiler runs, the dump has its samples, and no target means its output folder.
    """
    with own_code:
        engine = sys.modules.get("hprof.engine.profiler")
        if profiler := engine and engine.current():
            return profiler._part("snapshots").take(target, "manual", **options)  # type: ignore[no-any-return]
        return _without_profiler.take(target, "manual", **options)


class _WithoutProfiler(Taker):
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


class Snapshots(Taker, Part):
    """Jobs that nobody waits for are finished on the pump, or else when the profiler stops."""

    def __init__(self, profiler: Profiler) -> None:
        Taker.__init__(self)
        Part.__init__(self, profiler)
        self._stop_polling: Callable[[], object] | None = None
        self._layouts = dump_settings.pack_layouts(())
        self._known_labels: dict[str, str] = {}

    def _plugins_and_config(self) -> tuple[PluginManager, Config]:
        return self._profiler._plugins, self._profiler.config

    def _open_in_folder(self, reason: str) -> Target:
        from hprof.engine.dump_targets import InFolder

        return InFolder(self._profiler._output, reason)

    def _labels(self) -> dict[str, str]:
        return dict(self._profiler.labels)

    def _prepare(self, reason: str) -> None:
        self._profiler.spaces.refresh(reason)

    def _watch(self) -> None:
        if self._stop_polling is None and self._profiler.running:
            self._stop_polling = self._profiler.every(POLL_SECONDS, self._poll_on_pump)

    def _poll_on_pump(self) -> None:
        self._poll()
        if not self._running and self._stop_polling is not None:
            self._stop_polling()
            self._stop_polling = None
            if self._running:  # one was started just now
                self._watch()

    def _tell(self, event: DumpEvent, on_done: OnDone | None) -> None:
        if event.status != "cancelled":
            with self._profiler._turns.take(patience=5):
                self._profiler._plugins.call("hprof_dump_written", event=event)
        super()._tell(event, on_done)

    def _ready_core(self) -> None:
        self._known_labels = self._labels()
        options = dump_settings.resolve_options(self._profiler.config, {"sync": True, "full_gc": False})
        _core.set_snapshot_settings(dump_settings.pack_settings(options, self._known_labels, self._layouts))

    def _plugins_changed(self) -> None:
        if any(self._profiler.config.get(key) not in (None, False, "off") for key in _TRIGGERS_ON_PUMP):
            # Imported on the pump, they could change sys.modules while the program goes through it.
            from hprof.engine import dump_job, dump_targets  # noqa: F401
        self._layouts = dump_settings.pack_layouts(self._profiler._plugins.collect("hprof_type_layouts"))
        self._ready_core()

    def _drain(self) -> None:
        if self._profiler.labels != self._known_labels:
            self._ready_core()
        if not self._profiler.running:
            self._poll(until_done=True)

    def _after_fork(self) -> None:
        self._leave_jobs_to_parent()
        self._ready_core()

    def _close(self) -> None:
        self._poll(until_done=True)

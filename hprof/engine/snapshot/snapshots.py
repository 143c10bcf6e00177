"""Takes a profiler's snapshots, and keeps the core ready for those that it takes where no Python can run."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from hprof.engine.context import Context, Part
from hprof.engine.lock import BusyError
from hprof.engine.own_code import own_code
from hprof.engine.snapshot.held import HeldSnapshot, leave_to_child
from hprof.engine.snapshot.options import pack_layouts, pack_settings, resolve_options
from hprof.engine.snapshot.spaces import Spaces
from hprof.engine.snapshot.taker import POLL_SECONDS, OnDone, SnapshotTaker, embedded_graph
from hprof.engine.snapshot.targets import InFolder, Target
from hprof.errors import DumpError
from hprof.hooks.events import DumpEvent
from hprof.native import _core
from hprof.system import limits, proc

if TYPE_CHECKING:
    from hprof.config.resolve import Config
    from hprof.hooks.manager import PluginManager

# With room for so many copies of the process, whatever runs next is not short of memory for one of them.
_AMPLE_ROOM = 4


class Snapshots(SnapshotTaker, Part):
    """Jobs that nobody waits for are finished on the pump, or else when the profiler stops."""

    def __init__(self, context: Context) -> None:
        SnapshotTaker.__init__(self)
        Part.__init__(self, context)
        self._stop_polling: Callable[[], object] | None = None
        self._layouts = pack_layouts(())
        self._untold: list[DumpEvent] = []
        self._known_labels: dict[str, str] = {}
        self._held: dict[HeldSnapshot, None] = {}
        self._drafts: dict[str, str] = {}  # by the path that each is renamed to

    def hold(self, path: object, reason: str, records: bytes = b"", room: float = 1.0) -> HeldSnapshot:
        """Each system call would give the GIL to a busy program for 5 ms, in which a peak may pass. So only
        the first snapshot to a path makes any, and the others have the settings that the core keeps.

        `records` are encoded ones to add, and there must be `room` for this share of the process.
        """
        with own_code:
            output = self._context.output
            if is_new := path is None:
                path = output.new_dump_path(reason)
            if not isinstance(path, str) or os.path.dirname(path) != output.path:
                raise DumpError(f"a held snapshot goes into the output folder, and not to {path!r:.200}")
            if path not in self._drafts:
                self._drafts[path] = output.new_dump_path(reason)
                self._ready_core()
            self._prepare(reason)
            graph = embedded_graph()
            packed = graph.pack() if graph else None
            try:
                if records:
                    self._ready_core(records)
                held = HeldSnapshot(output, reason, self._drafts[path], path, packed, room, self._on_held_end)
            except DumpError:
                if is_new:
                    output.give_back(self._drafts.pop(path), reason)
                    output.give_back(path, reason)
                raise
            finally:
                if records:
                    self._ready_core()
            self._held[held] = None
            return held

    def _on_held_end(self, held: HeldSnapshot, event: DumpEvent) -> None:
        self._held.pop(held, None)
        self._tell(event, None)

    def _may_outlive_process(self) -> bool:
        """Whether a dump's writer may. Nobody would guard its memory then, or tell plugins of the dump."""
        if not self._context.exiting or self._context.plugins.implements("hprof_dump_written"):
            return False
        with contextlib.suppress(OSError, ValueError):
            return (room := limits.headroom()) is None or room > _AMPLE_ROOM * proc.memory().resident
        return False

    def _plugins_and_config(self) -> tuple[PluginManager, Config]:
        return self._context.plugins, self._context.config

    def _open_in_folder(self, reason: str) -> Target:
        return InFolder(self._context.output, reason)

    def _labels(self) -> dict[str, str]:
        return dict(self._context.labels)

    def _prepare(self, reason: str) -> None:
        self._context.part(Spaces).refresh(reason)

    def _watch(self) -> None:
        if self._stop_polling is None and self._context.running:
            self._stop_polling = self._context.every(POLL_SECONDS, self._poll_on_pump)

    def _poll_on_pump(self) -> None:
        self._poll()
        if not self._running and self._stop_polling is not None:
            self._stop_polling()
            self._stop_polling = None
            if self._running:  # one was started just now
                self._watch()

    def _tell(self, event: DumpEvent, on_done: OnDone | None) -> None:
        if event.status != "cancelled":
            self._untold.append(event)
            try:
                with self._context.lock.hold(patience=5):
                    self._tell_plugins()
            except BusyError:
                _core.wake_pump()
        super()._tell(event, on_done)

    def _tell_plugins(self) -> None:
        while self._untold:
            self._context.plugins.call("hprof_dump_written", event=self._untold.pop(0))

    def _ready_core(self, records: bytes = b"") -> None:
        self._known_labels = self._labels()
        options = resolve_options(self._context.config, {"sync": True, "full_gc": False})
        _core.set_snapshot_settings(pack_settings(options, self._known_labels, self._layouts, records))

    def _settings_changed(self) -> None:
        self._layouts = pack_layouts(self._context.plugins.collect("hprof_type_layouts"))
        self._ready_core()

    def _drain(self) -> None:
        self._tell_plugins()
        if self._context.labels != self._known_labels:
            self._ready_core()
        if not self._context.running:
            self._poll(until_done=True)

    def _after_fork(self) -> None:
        self._leave_jobs_to_parent()
        self._untold.clear()
        self._held, self._drafts = {}, {}
        self._ready_core()

    def _close(self) -> None:
        self._poll(until_done=True)
        for held in list(self._held):
            held.poll(wait=not self._may_outlive_process())
            leave_to_child(held)

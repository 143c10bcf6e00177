"""The out-of-memory guard: arms the native triggers, and tells plugins what they did."""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from hprof.engine.context import Context, Part
from hprof.engine.oom.notification import deliver, deliver_missed
from hprof.engine.own_code import own_code
from hprof.errors import Error
from hprof.hooks.events import DumpEvent, OOMEvent
from hprof.native import _core
from hprof.notice import warn_once
from hprof.system import limits, output_folder, proc

_ACTIONS = ("continue", "raise", "exit")  # as hp_action


class Usage(NamedTuple):
    """The process's memory, against the limit that has the least room left."""

    rss_bytes: int
    used_bytes: int
    limit_bytes: int | None
    limit_kind: str | None


class Guard(Part):
    """`profiler.guard`. While armed, it dumps near a limit and when an allocation fails."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._folder: str | None = None  # None while disarmed
        self._max_dumps = 0
        self._has_listener = False
        self._has_searched = False  # for what dead processes have left

    def arm(
        self,
        *,
        limit: int | None = None,
        threshold: float = 0.9,
        max_dumps: int = 3,
        action: str = "continue",
    ) -> None:
        """Start watching, or change how. The arguments are the `[oom]` options; a `limit` of None is "auto".

        The output folder and the disk budget are those of the moment: arm again when they change.
        """
        if action not in _ACTIONS:
            raise Error(f"the action must be one of {', '.join(_ACTIONS)}, not {action!r}")
        if not 0 < threshold <= 1:
            raise Error(f"the threshold must be above 0 and at most 1, not {threshold!r}")
        if max_dumps < 0 or (limit is not None and limit <= 0):
            raise Error("max_dumps can't be negative, and a limit must be above 0")
        with self._context.lock.hold():
            output = self._context.output
            if self._folder != output.path:
                await_dumps()
            self._tell_plugins()
            if self._folder is None:
                limits.follow_cgroups()
            folder, run, budget = output.path, output.run, output.budget
            try:
                _core.arm_guard(
                    os.fsencode(folder), run, budget, limit or 0, threshold, max_dumps, _ACTIONS.index(action)
                )
            except OSError as error:
                raise Error(f"can't use the output folder {folder[:80]}: {error.strerror}") from None
            self._max_dumps = max_dumps
            if folder != self._folder:
                self._folder, self._has_searched = folder, False
                self._warn_if_in_memory(folder)
            self._warn_if_budget_is_small(limit)
            self._settings_changed()

    def disarm(self) -> None:
        with self._context.lock.hold():
            if self._folder is not None:
                await_dumps()
                self._tell_plugins()
                self._folder = None
                _core.disarm_guard()

    def usage(self) -> Usage:
        """Measure now, armed or not."""
        with own_code:
            rss = proc.memory().resident
            for kind, used, limit in limits.measure():
                return Usage(rss, used, limit, kind)
            return Usage(rss, rss, None, None)

    def _warn_if_in_memory(self, folder: str) -> None:
        if not self._context.is_child and output_folder.is_in_memory(folder):
            warn_once(
                f"the output folder {folder} is on tmpfs, where files take memory, "
                "so dumps may be cut short: set output_dir to a folder on a disk"
            )

    def _warn_if_budget_is_small(self, limit: int | None) -> None:
        """Not for the machine's memory or an address space, of which few programs mean to fill much."""
        if self._context.is_child or self._context.config.origin("disk_budget") != "default":
            return
        of_cgroups = [each.limit_bytes for each in limits.measure() if each.kind == "cgroup"]
        needed = min(filter(None, [limit, *of_cgroups]), default=0) * output_folder.DUMP_SHARE
        if needed > self._context.output.budget:
            warn_once(
                f"a dump at the memory limit may take {needed / 2**30:.1f} GiB, and would be cut short "
                "by the default disk_budget: set that to the room that hprof may use"
            )

    def _settings_changed(self) -> None:
        self._has_listener = self._context.plugins.implements("hprof_oom")
        _core.set_oom_listening(self._has_listener)
        if self._has_listener and not self._has_searched:
            _core.wake_pump()

    def _drain(self) -> None:
        if _core.has_changed_cgroup():
            limits.follow_cgroups()
        if not self._context.running:  # plugins are to hear of the last dump before their `hprof_stop`
            await_dumps()
        if _core.begin_guard_work():
            try:
                self._tell_plugins()
            finally:
                _core.end_guard_work()
        if self._folder is not None and not self._has_searched and self._has_listener:
            self._has_searched = True
            deliver_missed(self._context.plugins, self._folder)

    def _tell_plugins(self) -> None:
        plugins = self._context.plugins
        while self._folder is not None and (incident := _core.next_incident()):
            reason, name, size, error, used, limit = incident
            path = os.path.join(self._folder, name) if name else None
            if self._has_listener:
                deliver(plugins, OOMEvent(reason, path, used, limit or None))
            if path or error:
                status, why = ("failed", os.strerror(error)) if error else ("complete", None)
                plugins.call("hprof_dump_written", event=DumpEvent(reason, status, path, size, why))

    def _after_fork(self) -> None:
        """A new worker may well be the successor of one that was killed."""
        self._has_searched = False
        self._settings_changed()

    def _close(self) -> None:
        self.disarm()


def await_dumps() -> None:
    """Wait for the dumps that are being written while the program runs on. Other threads are not held up."""
    with own_code:
        while _core.is_guard_writing():
            time.sleep(0.002)


def dumps_to_keep(guard: Guard) -> int | None:
    """Its `max_dumps`, or None while it is disarmed. This is no method, since those are public."""
    return None if guard._folder is None else guard._max_dumps

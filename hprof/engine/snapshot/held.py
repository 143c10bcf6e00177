"""A snapshot that has forked, and is written only if that is asked for: see core/snapshot/held.h."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from hprof.engine.own_code import own_code
from hprof.engine.snapshot.job import cause_of
from hprof.errors import DumpError
from hprof.hooks.events import DumpEvent
from hprof.native import _core
from hprof.system.output_folder import OutputFolder, make_folder

if TYPE_CHECKING:
    from hprof.engine.snapshot.embedded_graph import Packed

_PATIENCE_SECONDS = 5.0


class HeldSnapshot:
    """What `profiler.snapshot(held=True)` returns. One thread at a time may use it.

    `live_bytes` are the sampler's at the fork, and `cpu_seconds` is what the writing took, once it has ended.
    """

    def __init__(
        self,
        output: OutputFolder,
        reason: str,
        draft: str,
        path: str,
        graph: Packed | None,
        room: float,
        tell: Callable[[HeldSnapshot, DumpEvent], None],
    ) -> None:
        self._output, self._tell, self._pid = output, tell, os.getpid()
        self._event = DumpEvent(reason, "held", path, 0)
        self.path, self.cpu_seconds = path, 0.0
        names, budget = (os.fsencode(draft), os.fsencode(path)), (os.fsencode(output.path), output.budget)
        self.live_bytes: int = _core.read_totals()[0]
        if (number := _core.hold_snapshot(reason, *names, graph, budget, room)) is None:
            raise DumpError("no snapshot can be held: there is no room for a copy of the process, or no fork")
        self._number = number

    def write(self, max_bytes: int | None = None) -> None:
        """Have the dump written while the program runs on. One that would be larger fails."""
        with own_code:
            if self.poll().status == "held":
                make_folder(os.path.dirname(self.path))
                room = self._output.room_on_disk()
                _core.write_held(self._number, max(room if max_bytes is None else min(room, max_bytes), 1))
                self._event = self._event._replace(status="running")

    def poll(self, wait: bool = False) -> DumpEvent:
        """How it stands. With `wait`, a dump that is being written is waited for."""
        with own_code:
            while self._is_open():
                waits = wait and self._event.status == "running"
                if _core.poll_held(self._number, waits)[1]:
                    self.cancel()
                elif not waits:
                    break
            return self._event

    def cancel(self) -> None:
        """Does nothing to a dump that is whole already."""
        with own_code:
            if self._is_open():
                error, self.cpu_seconds = _core.end_held(self._number)
                self._event = self._outcome(error)
                self._tell(self, self._event)

    def _is_open(self) -> bool:
        if self._pid != os.getpid():  # it is the parent's
            self._event = self._event._replace(status="cancelled")
        return self._event.status in ("held", "running")

    def _outcome(self, error: int) -> DumpEvent:
        try:
            if not error:
                return self._event._replace(status="complete", size_bytes=os.path.getsize(self.path))
        except OSError as failure:
            error = failure.errno or errno.ENOENT
        if error == errno.ECANCELED:
            return self._event._replace(status="cancelled")
        cause = "it does not fit in disk_budget, or on the disk" if error == errno.EFBIG else cause_of(error)
        return self._event._replace(status="failed", error=f"the dump to {self.path} failed: {cause}")


def leave_to_child(snapshot: HeldSnapshot) -> None:
    """For a process that exits. Returns once the dump has its file, so that others can wait for that."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while snapshot.poll().status == "running" and time.monotonic() < deadline:
        if _core.poll_held(snapshot._number, True)[0]:
            return
    snapshot.cancel()

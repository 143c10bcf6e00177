"""Dumps when an embedder's heap is full, within the bounds that the guard was armed with."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING

from hprof.dumpfile.write import encode_record
from hprof.engine.lock import BusyError
from hprof.engine.oom.guard import Guard, dumps_to_keep
from hprof.engine.oom.notification import deliver
from hprof.engine.snapshot.snapshots import Snapshots
from hprof.errors import Error
from hprof.hooks.events import OOMEvent
from hprof.native import _core
from hprof.notice import warn_once

if TYPE_CHECKING:
    from hprof.engine.context import Context


class HeapOOM:
    """A heap that stays full fails again and again. core/guard/rate_limit.c says how often that counts."""

    def __init__(self, number: int, name: str) -> None:
        self._number, self._name = number, name
        _core.forget_heap_dumps(number)
        self._dumps: list[tuple[int, str]] = []  # with the pid, since a forked child must leave its parent's

    def report(self, context: Context, stack: int, request: int, used: int, limit: int) -> None:
        with contextlib.suppress(BusyError), context.lock.hold():
            if not context.running or (most := dumps_to_keep(context.part(Guard))) is None:
                return
            _core.count("heaps.out_of_memory")
            if not _core.may_dump_heap(self._number, used):
                return
            path = self._dump(context, stack, request, most) if most else None
            context.flush()
            if context.plugins.implements("hprof_oom"):
                deliver(context.plugins, OOMEvent("memory_error", path, used, limit or None))

    def _dump(self, context: Context, stack: int, request: int, most: int) -> str | None:
        failed = encode_record("failed_request", {"bytes": request, "stack": stack, "heap": self._name})
        try:
            path = context.part(Snapshots).take(None, "memory_error", failed, full_gc=False).path
        except (Error, MemoryError) as error:
            warn_once(f"heap {self._name} ran out of memory, and {str(error) or 'so did the dump'}")
            return None
        self._dumps = [dump for dump in self._dumps if dump[0] == os.getpid()] + [(os.getpid(), str(path))]
        while len(self._dumps) > most:
            with contextlib.suppress(OSError):
                os.unlink(self._dumps.pop(0)[1])
        return path

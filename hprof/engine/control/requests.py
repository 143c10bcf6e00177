"""What a command may ask of a profiled process, and the answers."""

from __future__ import annotations

import _socket
import contextlib
import io
import os
import sys
import time
from typing import TYPE_CHECKING, Any

import msgpack

from hprof.engine.control import protocol
from hprof.engine.delivery.events import EventRelay
from hprof.engine.oom.guard import Guard
from hprof.engine.process import identity
from hprof.engine.sampling.sampler import Sampler
from hprof.engine.snapshot.options import resolve_options
from hprof.engine.snapshot.snapshots import Snapshots
from hprof.errors import Error
from hprof.native import _core

if TYPE_CHECKING:
    from hprof.dumpfile.model import Frame, Site
    from hprof.engine.context import Context
    from hprof.hooks.events import DumpEvent

_PATIENCE_SECONDS = 2.0
_LONGEST_REQUEST = 4096
_MOST_SITES = 200
_MOST_SMALLER_SITES = 5000


class _Caller:
    """A command's connection, until it has its answer.

    The program may close the descriptor at any time, and then use its number for a file of its own.
    """

    def __init__(self) -> None:
        self.connection = _socket.socket(fileno=_core.move_aside(_socket.socket(_socket.AF_UNIX).detach()))
        self._identity = self._identify()
        _unanswered.add(self)

    def _identify(self) -> tuple[int, int] | None:
        try:
            status = os.fstat(self.connection.fileno())
        except OSError:
            return None
        return status.st_dev, status.st_ino

    def read_request(self, path: bytes) -> tuple[bytes, int | None]:
        """Nothing from a command that has gone, or is another user's."""
        self.connection.settimeout(_PATIENCE_SECONDS)
        self.connection.connect(path)
        if protocol.peer_of(self.connection)[1] not in (0, os.geteuid()):
            return b"", None
        self.connection.sendall(protocol.READY, _socket.MSG_NOSIGNAL)
        room = _socket.CMSG_LEN(4)
        request, extras, _, _ = self.connection.recvmsg(_LONGEST_REQUEST, room, _socket.MSG_CMSG_CLOEXEC)
        return request, _core.move_aside(int.from_bytes(extras[0][2], sys.byteorder)) if extras else None

    def answer(self, answer: dict[str, Any]) -> None:
        """Only the first answer is sent."""
        packed = msgpack.packb(answer, default=str, unicode_errors="surrogatepass")
        with contextlib.suppress(OSError):
            if self._identify() == self._identity:
                self.connection.sendall(packed, _socket.MSG_NOSIGNAL)
        self.hang_up()

    def hang_up(self) -> None:
        _unanswered.discard(self)
        if self._identify() == self._identity:
            self.connection.close()
        else:
            self.connection.detach()


_unanswered: set[_Caller] = set()


def hang_up_all() -> None:
    """In a forked child, whose parent will answer."""
    for caller in list(_unanswered):
        caller.hang_up()


def serve(context: Context, path: bytes) -> None:
    """Answer the command that listens at `path`: at once, or when its snapshot is written."""
    try:
        caller = _Caller()
    except OSError:
        _core.count("control.no_descriptor")
        return
    try:
        packed, descriptor = caller.read_request(path)
        request: dict[str, Any] = msgpack.unpackb(packed) if packed else {"request": None}
        if (kind := request["request"]) in ("snapshot", protocol.SNAPSHOT_WITH_OPTIONS):
            _snapshot(context, caller, descriptor, request.get("options", {}))
        elif kind == "exit":  # from pool_exit.py; as a timer, since the parts can't be drained from in here
            context.every(0.001, context.stop_for_exit)
            caller.hang_up()
        elif kind == "status":
            caller.answer(_status(context, bool(request.get("history"))))
        elif kind is None:
            caller.hang_up()
        else:
            raise Error(f"{protocol.TOO_OLD} {kind}")
    except Exception as error:
        caller.answer({"error": str(error) or type(error).__name__})


def _snapshot(context: Context, caller: _Caller, descriptor: int | None, given: dict[str, object]) -> None:
    def tell(event: DumpEvent) -> None:
        is_whole = event.status == "complete"
        caller.answer({"path": event.path} if is_whole else {"error": event.error or "it was cancelled"})

    with contextlib.nullcontext() if descriptor is None else io.FileIO(descriptor, "w") as file:
        options: dict[str, Any] = resolve_options(context.config, given)
        context.part(Snapshots).take(file, "manual", on_done=tell, **options)


def _status(context: Context, with_history: bool) -> dict[str, Any]:
    """The `history` is a dump without objects. It has the sites too, and takes far less Python to make."""
    sampler = context.part(Sampler)
    history = _core.copy_samples() if with_history else None
    keys = ("time_ns", "generation", "collected", "duration_ns")
    collections = [dict(zip(keys, row, strict=True)) for row in context.part(EventRelay).collections()]
    return {
        "process": identity.process_facts(context.labels)
        | context.part(Guard).usage()._asdict()
        | {"time_ns": time.time_ns()},
        "sampling": {"interval": sampler.interval if sampler.running else 0},
        "peak_bytes": sampler.peak_bytes,
        "collections": [each for each in collections if each["duration_ns"]],  # timed from the first request
        "counters": _core.counters(),
        **({"history": history, "live_bytes": sampler.live_bytes} if history else _listed(sampler.sites())),
    }


def _listed(sites: list[Site]) -> dict[str, Any]:
    return {
        "live_bytes": sum(site.live_bytes for site in sites),
        "allocated_bytes": sum(site.allocated_bytes for site in sites),
        "sites": [
            site._asdict() | {"stack": [frame._asdict() for frame in site.stack]}
            for site in sites[:_MOST_SITES]
        ],
        "smaller_sites": _compact(sites[_MOST_SITES:][:_MOST_SMALLER_SITES]),
    }


def _compact(sites: list[Site]) -> dict[str, Any]:
    """A line with many callers is the sum of many small sites. Their stacks are indexes into `frames`."""
    frames: dict[Frame, int] = {}
    rows = [
        (
            [frames.setdefault(frame, len(frames)) for frame in site.stack],
            site.live_bytes,
            site.live_error,
            site.allocated_bytes,
        )
        for site in sites
        if site.live_bytes
    ]
    return {"frames": list(frames), "sites": rows}

"""What a command may ask of a profiled process, and the answers."""

from __future__ import annotations

import _socket
import contextlib
import os
import sys
import time
from typing import TYPE_CHECKING, Any

import msgpack

from hprof.engine import identity, rendezvous
from hprof.errors import Error
from hprof.native import _core

if TYPE_CHECKING:
    from hprof.engine.profiler import Profiler

_PATIENCE_SECONDS = 2.0
_LONGEST_REQUEST = 4096
_MOST_SITES = 200


class _Held:
    """A descriptor that the program may close at any time, and then use its number for another file."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._identity = self._identify()

    def _identify(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_dev, status.st_ino

    def fileno(self) -> int:
        if self._identify() != self._identity:
            raise OSError("the program closed the descriptor")
        return self._descriptor

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self.fileno(), rest) :]

    def close(self) -> None:
        with contextlib.suppress(OSError):
            os.close(self.fileno())


def serve(profiler: Profiler, path: bytes) -> None:
    """Answer the command that listens at `path`. One that has gone, or is another user's, is passed over."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        connection = _socket.socket(_socket.AF_UNIX)
        stack.callback((held := _Held(connection.fileno())).close)
        stack.callback(connection.detach)
        connection.settimeout(_PATIENCE_SECONDS)
        connection.connect(path)
        if rendezvous.peer_of(connection)[1] not in (0, os.geteuid()):
            _core.count("control.refused")
            return
        connection.sendall(rendezvous.READY, _socket.MSG_NOSIGNAL)
        request, extras, _, _ = connection.recvmsg(
            _LONGEST_REQUEST, _socket.CMSG_LEN(4), _socket.MSG_CMSG_CLOEXEC
        )
        file = _Held(int.from_bytes(extras[0][2], sys.byteorder)) if extras else None
        if file:
            stack.callback(file.close)
        if request:
            answer = msgpack.packb(_answer(profiler, request, file), unicode_errors="surrogatepass")
            held.fileno()
            connection.sendall(answer, _socket.MSG_NOSIGNAL)


def _answer(profiler: Profiler, packed: bytes, file: _Held | None) -> dict[str, Any]:
    try:
        request = msgpack.unpackb(packed)
        if request["request"] == "snapshot":
            return _snapshot(profiler, file)
        if request["request"] == "status":
            return _status(profiler)
        raise Error(f"hprof there is too old for a request of {request['request']}")
    except Exception as error:
        return {"error": str(error) or type(error).__name__}


def _snapshot(profiler: Profiler, file: _Held | None) -> dict[str, Any]:
    raise Error("not yet")


def _status(profiler: Profiler) -> dict[str, Any]:
    sampler = profiler.sampler
    sites = sampler.sites()
    keys = ("time_ns", "generation", "collected", "duration_ns")
    return {
        "process": identity.process_facts(profiler.labels)
        | profiler.guard.usage()._asdict()
        | {"time_ns": time.time_ns()},
        "sampling": {"interval": sampler.interval if sampler.running else 0},
        "live_bytes": sum(site.live_bytes for site in sites),
        "peak_bytes": sampler.peak_bytes,
        "allocated_bytes": sum(site.allocated_bytes for site in sites),
        "sites": [
            site._asdict() | {"stack": [frame._asdict() for frame in site.stack]}
            for site in sites[:_MOST_SITES]
        ],
        "collections": [dict(zip(keys, row, strict=True)) for row in profiler._part("events").collections()],
        "counters": profiler.counters(),
    }

"""Ends by SIGTERM that the program chose itself. They must not leave recorder files, which read as kills."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from hprof.dumpfile.names import dump_name, recorder_name
from hprof.engine import identity, rendezvous

if TYPE_CHECKING:
    from hprof.engine.profiler import Profiler

_SIGTERM = 15
# A worker that is this much larger than its parent has something to tell.
_TELLING_KIB = 16 * 1024
# How long the signal is held back for such a worker to begin its dump, and to finish it. The caller may be
# a supervisor with other duties, and a dump that is cut short still has its stacks and samples.
_PATIENCE_SECONDS, _DUMP_SECONDS = 3.0, 10.0


def before_kill(profiler: Profiler, pid: object, signal: object) -> Callable[[], None] | None:
    """If `os.kill(pid, signal)` dismisses a worker, as pools do, return what removes its file afterwards.

    A worker that has grown keeps the file, unless it can write its exit dump first.
    """
    if not isinstance(pid, int) or not isinstance(signal, int) or signal != _SIGTERM or pid == os.getpid():
        return None
    recorder = os.path.join(profiler.output_dir, recorder_name(profiler._run, pid))
    try:
        other, own = _status(pid), _status("self")
        # That it is blocked means little: any thread blocks it for a moment while it starts one of hprof's.
        if _is_in_masks(other, b"SigCgt", b"SigIgn") or not _descends_from_us(other):
            return None
        if int(other[b"VmHWM"]) > int(own[b"VmRSS"]) + _TELLING_KIB:
            if profiler.config.get("dump.at_exit") and os.path.exists(recorder) and not _is_in_event_loop():
                dump = os.path.join(profiler.output_dir, dump_name(profiler._run, pid, "exit"))
                _let_it_finish(pid, recorder, dump)
            return None
    except (OSError, KeyError):
        return None

    def remove() -> None:
        with contextlib.suppress(OSError):
            os.unlink(recorder)

    return remove


def _is_in_event_loop() -> bool:
    """There, a wait would hold up every other task and run out their timeouts."""
    events = sys.modules.get("asyncio.events")
    return getattr(events, "_get_running_loop", lambda: None)() is not None


def _let_it_finish(pid: int, recorder: str, dump: str) -> None:
    """Ask the worker's profiler to stop as at exit, which it may be doing already. The recorder goes last."""
    import _socket

    import msgpack

    path, began = rendezvous.socket_paths(pid, identity.start_ticks(pid))[0], time.monotonic()
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(contextlib.closing(_socket.socket(_socket.AF_UNIX)))
        listener.bind(path)
        stack.callback(os.unlink, path)
        listener.listen()
        listener.settimeout(0.01)
        while os.path.exists(recorder) and b"VmRSS" in _status(pid):
            if time.monotonic() - began > (_DUMP_SECONDS if os.path.exists(dump) else _PATIENCE_SECONDS):
                return
            with contextlib.suppress(TimeoutError, ConnectionError):
                caller = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
                stack.callback(caller.close)  # not before the worker has written its greeting
                caller.send(msgpack.packb({"request": "exit"}), _socket.MSG_NOSIGNAL)


def is_own_end(signal: object) -> bool:
    """Whether `raise_signal(signal)` is how a server that has shut down cleanly passes on its SIGTERM."""
    if not isinstance(signal, int) or signal != _SIGTERM or os.getpid() == 1:
        return False
    try:
        return not _is_in_masks(_status("thread-self"), b"SigCgt", b"SigIgn", b"SigBlk")
    except OSError:
        return False


def _is_in_masks(status: dict[bytes, bytes], *keys: bytes) -> bool:
    return any(int(status.get(key, b"0"), 16) >> (_SIGTERM - 1) & 1 for key in keys)


def _descends_from_us(status: dict[bytes, bytes]) -> bool:
    """A fork server's workers are grandchildren."""
    while (parent := int(status[b"PPid"])) not in (0, os.getpid()):
        status = _status(parent)
    return parent != 0


def _status(pid: int | str) -> dict[bytes, bytes]:
    with open(f"/proc/{pid}/status", "rb", buffering=0) as file:
        lines = (line.split() for line in file.read().splitlines())
    return {words[0].rstrip(b":"): words[1] for words in lines if len(words) > 1}

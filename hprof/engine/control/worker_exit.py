"""A worker that the program ends with SIGTERM must not leave a recorder file, which reads as a kill."""

import contextlib
import os
import sys
import time
from collections.abc import Callable

from hprof.dumpfile.names import dump_name, recorder_name
from hprof.engine.control import protocol
from hprof.engine.process import sigterm
from hprof.system import proc
from hprof.system.output_folder import OutputFolder

# A worker that is this much larger than its parent is worth a dump.
_GROWTH_KIB = 16 * 1024
# How long the signal is held back for such a worker to begin its dump, and to finish it. The caller may be
# a supervisor with other duties, and a dump that is cut short still has its stacks and samples.
_PATIENCE_SECONDS, _DUMP_SECONDS = 3.0, 10.0


def before_kill(
    output: OutputFolder, dumps_at_exit: bool, pid: object, signal: object
) -> Callable[[], None] | None:
    """If `os.kill(pid, signal)` ends a worker, as pools do, return what removes its file afterwards.

    A worker that has grown keeps the file, unless it can write its exit dump first.
    """
    try:
        if not (isinstance(pid, int) and sigterm.ends_a_worker(pid, signal)):
            return None
        recorder = os.path.join(output.path, recorder_name(output.run, pid))
        if int(proc.status(pid)["VmHWM"][0]) > int(proc.status()["VmRSS"][0]) + _GROWTH_KIB:
            if dumps_at_exit and os.path.exists(recorder) and not _is_in_event_loop():
                _let_it_finish(pid, recorder, os.path.join(output.path, dump_name(output.run, pid, "exit")))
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

    path, began = protocol.socket_paths(pid, proc.start_ticks(pid))[0], time.monotonic()
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(contextlib.closing(_socket.socket(_socket.AF_UNIX)))
        listener.bind(path)
        stack.callback(os.unlink, path)
        listener.listen()
        listener.settimeout(0.01)
        while os.path.exists(recorder) and "VmRSS" in proc.status(pid):
            if time.monotonic() - began > (_DUMP_SECONDS if os.path.exists(dump) else _PATIENCE_SECONDS):
                return
            with contextlib.suppress(TimeoutError, ConnectionError):
                caller = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
                stack.callback(caller.close)  # not before the worker has written its greeting
                caller.send(msgpack.packb({"request": "exit"}), _socket.MSG_NOSIGNAL)

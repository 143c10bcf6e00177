"""Tells the profiler when its process forks, execs, exits in whichever way, or ends a child."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from hprof.engine import dismissal
from hprof.engine.own_code import own_code
from hprof.native import _core
from hprof.notice import warn

if TYPE_CHECKING:
    from hprof.engine.profiler import Profiler

# These warn or fail in a process with threads, so the core ends ours for the length of the call.
_NEED_ONE_THREAD = ("fork", "forkpty", "unshare", "setns")
_START_A_PROGRAM = ("posix_spawn", "posix_spawnp", "system", "fork_exec")

_ALWAYS, _IF_THREADS_STAY, _IF_MASKED = range(3)  # see core/service/intercept.c
_INTERCEPTED = (
    ("posix", ("_exit", "execv", "execve", "kill"), _ALWAYS),
    ("_signal", ("raise_signal",), _ALWAYS),
    ("posix", _NEED_ONE_THREAD, _IF_THREADS_STAY),
    # The pump allocates its thread state without the GIL. If tracemalloc stops meanwhile, CPython before
    # 3.12.9 and 3.13.2 crashes (gh-128679).
    ("_tracemalloc", ("stop",), _IF_THREADS_STAY),
    ("posix", _START_A_PROGRAM, _IF_MASKED),
    ("_posixsubprocess", _START_A_PROGRAM, _IF_MASKED),
)

_profiler: Profiler | None = None
_pid = 0
_is_registered = False
_before_exit: list[Callable[[], object]] = []


def follow(profiler: Profiler) -> None:
    global _profiler, _pid, _is_registered
    _profiler, _pid = profiler, os.getpid()
    atexit.register(_exit)
    if not _is_registered:  # neither of these can be undone
        _is_registered = True
        os.register_at_fork(after_in_child=_after_fork)
        _intercept()


def unfollow(profiler: Profiler) -> None:
    global _profiler
    if _profiler is profiler:  # else another thread has started the next one
        _profiler = None
        del _before_exit[:]
        if not profiler.exiting:
            atexit.unregister(_exit)


def before_exit(callback: Callable[[], object]) -> Callable[[], None]:
    _get_ahead_of_exit_handlers()
    _before_exit.append(callback)
    return lambda: _before_exit.remove(callback) if callback in _before_exit else None


@functools.cache
def _get_ahead_of_exit_handlers() -> None:
    import threading

    # This runs just before the exit handlers do, and the handler that was registered last runs first.
    with contextlib.suppress(AttributeError, RuntimeError):
        threading._register_atexit(atexit.register, _call_before_exit)  # type: ignore[attr-defined]


def _call_before_exit() -> None:
    while _before_exit and _own_profiler():
        try:
            _before_exit.pop(0)()
        except Exception as error:
            warn(f"a call before exit failed: {type(error).__name__}: {error}")


def _intercept() -> None:
    for module, names, occasion in _INTERCEPTED:
        for name in names:
            with contextlib.suppress(ImportError, AttributeError):
                if isinstance(function := getattr(__import__(module), name), type(len)):
                    takes_descriptors = function in os.supports_fd
                    os.supports_fd.discard(function)  # its hash is about to change
                    _core.intercept(function, _before_call, occasion)
                    if takes_descriptors:
                        os.supports_fd.add(function)


def _own_profiler() -> Profiler | None:
    """None in a child that was not followed, where the profiler is a copy with its parent's files."""
    return _profiler if _pid == os.getpid() else None


def _before_call(name: str, first: object, second: object) -> Callable[[], object] | None:
    if name in (*_NEED_ONE_THREAD, "stop"):
        return _excuse_own_threads() if name.startswith("fork") else None
    if name in _START_A_PROGRAM:
        from hprof.engine import signal_mask

        return signal_mask.borrow_main_threads()
    if (profiler := _own_profiler()) is None:
        return None
    if name == "kill":
        with own_code:
            return dismissal.before_kill(profiler, first, second)
    if name == "raise_signal" and not dismissal.is_own_end(first):
        return None
    if name in ("_exit", "raise_signal"):
        # Nothing may make this call return: a forked child would go on into its parent's code.
        with contextlib.suppress(BaseException):
            _exit()
        return None
    return profiler._before_exec() if _is_executable(first) else None


def _exit() -> None:
    if profiler := _own_profiler():
        profiler._stop(exiting=True)


def _is_executable(path: object) -> bool:
    """os.execvp tries each folder of the PATH in turn, and most of those calls return."""
    try:
        return isinstance(path, int) or os.access(path, os.X_OK)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False


def _after_fork() -> None:
    global _pid
    # If another thread than the main one has forked, the child ends with it, and runs no exit handler.
    _core.at_thread_end(_exit)
    caller = sys._getframe().f_back
    # A child that subprocess makes for a `preexec_fn` execs at once, from C.
    if _profiler is not None and not (caller and caller.f_globals.get("__name__") == "subprocess"):
        _pid = os.getpid()
        _profiler._after_fork()


def _excuse_own_threads() -> Callable[[], object] | None:
    """A slow plugin keeps the pump alive through this fork. Hide a warning that has no other cause."""
    import warnings

    try:
        others = [task for task in os.listdir("/proc/self/task") if not _core.is_own_thread(int(task))]
    except OSError:
        return None
    if len(others) > 1:
        return None
    # Not through filterwarnings(), which makes every warning that was shown once show again.
    filters: list[object] = warnings.filters  # type: ignore[assignment]
    entry = ("ignore", re.compile("This process .*is multi-threaded"), DeprecationWarning, None, 0)
    filters.insert(0, entry)
    return lambda: filters.remove(entry) if entry in filters else None

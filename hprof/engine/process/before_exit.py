"""Calls back when the program's threads have ended, and before its `atexit` handlers run."""

import atexit
import contextlib
import functools
import os
from collections.abc import Callable

from hprof.notice import warn

_registered: list[Callable[[], object]] = []  # until they are cancelled
_uncalled: list[Callable[[], object]] = []
_pid = 0  # a forked child that the profiler did not follow must not call its parent's


def register(callback: Callable[[], object]) -> Callable[[], None]:
    """Returns what cancels the call."""
    _get_ahead_of_exit_handlers()
    _registered.append(callback)
    _uncalled.append(callback)

    def cancel() -> None:
        for callbacks in (_registered, _uncalled):
            if callback in callbacks:
                callbacks.remove(callback)

    return cancel


def is_wanted() -> bool:
    """Whether a plugin has work to do at exit, such as a dump. It stays true once that work is done."""
    return bool(_registered)


def cancel_all() -> None:
    del _registered[:], _uncalled[:]


def follow() -> None:
    """The calls are to be made in this process."""
    global _pid
    _pid = os.getpid()


@functools.cache
def _get_ahead_of_exit_handlers() -> None:
    import threading

    # This runs just before the exit handlers do, and the handler that was registered last runs first.
    with contextlib.suppress(AttributeError, RuntimeError):
        threading._register_atexit(atexit.register, _call_all)  # type: ignore[attr-defined]


def _call_all() -> None:
    while _uncalled and _pid == os.getpid():
        try:
            _uncalled.pop(0)()
        except Exception as error:
            warn(f"a call before exit failed: {type(error).__name__}: {error}")

"""Tells whether a SIGTERM that the program sends itself will end its target at once."""

import os

from hprof.system import proc

_SIGTERM = 15


def ends_this_process(signal: object) -> bool:
    """Whether `raise_signal(signal)` is how a server that has shut down cleanly passes on its SIGTERM."""
    if not _is_sigterm(signal) or os.getpid() == 1:
        return False
    try:
        return _SIGTERM not in proc.signals_in(proc.status("thread-self"), "SigCgt", "SigIgn", "SigBlk")
    except OSError:
        return False


def ends_a_worker(pid: int, signal: object) -> bool:
    """Whether `os.kill(pid, signal)` ends a descendant, as pools do. Raises OSError if that is gone."""
    if not _is_sigterm(signal) or pid == os.getpid():
        return False
    status = proc.status(pid)
    # That it is blocked means little: any thread blocks it for a moment while it starts one of hprof's.
    return _SIGTERM not in proc.signals_in(status, "SigCgt", "SigIgn") and _descends_from_us(status)


def _is_sigterm(signal: object) -> bool:
    return isinstance(signal, int) and signal == _SIGTERM


def _descends_from_us(status: dict[str, list[str]]) -> bool:
    """A fork server's workers are grandchildren."""
    while (parent := int(status["PPid"][0])) not in (0, os.getpid()):
        status = proc.status(parent)
    return parent != 0

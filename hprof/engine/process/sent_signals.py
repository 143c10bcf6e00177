"""Works out whom a signal that the program sends will reach, and whether it will end them."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
from typing import NamedTuple

from hprof.system import proc
from hprof.system.descriptors import read_aside

SENDING_FUNCTIONS = ("kill", "killpg", "pidfd_send_signal", "raise_signal", "abort")

_HARMLESS = ("CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "WINCH")
_ENDING = frozenset(_signal.valid_signals()) - {getattr(_signal, f"SIG{name}") for name in _HARMLESS}
# A handler for one of these, such as faulthandler's or that of gunicorn's workers, only has a last word.
_FAULTS = frozenset(getattr(_signal, f"SIG{name}") for name in ("ABRT", "SEGV", "BUS", "ILL", "FPE"))


class Sent(NamedTuple):
    """A signal for one process, or else for a whole group."""

    signal: int
    pid: int | None = None
    group: int | None = None


def sent_by(function: str, first: object, second: object) -> Sent | None:
    """From the first two arguments of one of `SENDING_FUNCTIONS`. None unless it can end a process."""
    if function in ("raise_signal", "abort"):
        function, first, second = "kill", os.getpid(), _signal.SIGABRT if function == "abort" else first
    if not (isinstance(first, int) and isinstance(second, int) and second in _ENDING):
        return None
    if function == "pidfd_send_signal":
        return Sent(int(second), _pid_behind(first))
    if function == "kill" and first > 0:
        return Sent(int(second), first)
    return Sent(int(second), group=(-first if function == "kill" else first) or os.getpgrp())


def _pid_behind(descriptor: int) -> int | None:
    try:
        return int(read_aside(f"/proc/self/fdinfo/{descriptor}").partition(b"\nPid:")[2].split()[0])
    except (OSError, IndexError):
        return None


def ends_at_once(signal: int, status: dict[str, list[str]]) -> bool:
    """Whether the process with this status has nothing in place for the signal."""
    blocked = proc.signals_in(status, "SigBlk")
    # A thread blocks all signals for a moment, down to SIGXCPU, whenever it starts a thread or a process.
    is_held_back = signal in blocked and _signal.SIGXCPU not in blocked
    return not is_held_back and signal not in proc.signals_in(status, "SigCgt", "SigIgn")


def ends(signal: int, status: dict[str, list[str]]) -> bool:
    return signal in _FAULTS or ends_at_once(signal, status)


def is_orderly_end(signal: object) -> bool:
    """Whether `raise_signal(signal)` is how a server that has shut down cleanly passes on its SIGTERM."""
    if not (isinstance(signal, int) and signal == _signal.SIGTERM) or os.getpid() == 1:
        return False
    try:
        return signal not in proc.signals_in(proc.status("thread-self"), "SigCgt", "SigIgn", "SigBlk")
    except OSError:
        return False

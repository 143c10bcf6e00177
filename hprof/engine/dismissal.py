"""Ends by SIGTERM that the program chose itself. They must not leave recorder files, which read as kills."""

import contextlib
import os
from collections.abc import Callable

from hprof.dumpfile.names import recorder_name

_SIGTERM = 15
# A worker that is this much larger than its parent has something to tell, and nothing else to tell it with.
_TELLING_KIB = 16 * 1024


def before_kill(folder: str, run: str, pid: object, signal: object) -> Callable[[], None] | None:
    """If `os.kill(pid, signal)` dismisses a worker, as pools do, return what removes its file afterwards."""
    if not isinstance(pid, int) or not isinstance(signal, int) or signal != _SIGTERM or pid == os.getpid():
        return None
    try:
        other, own = _status(pid), _status("self")
        is_descendant = _descends_from_us(other)
        has_grown = int(other[b"VmHWM"]) > int(own[b"VmRSS"]) + _TELLING_KIB
    except (OSError, KeyError):
        return None

    def remove() -> None:
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(folder, recorder_name(run, pid)))

    return remove if _dies_of_it(other) and is_descendant and not has_grown else None


def is_own_end(signal: object) -> bool:
    """Whether `raise_signal(signal)` is how a server that has shut down cleanly passes on its SIGTERM."""
    try:
        return (
            isinstance(signal, int)
            and signal == _SIGTERM
            and os.getpid() != 1
            and _dies_of_it(_status("thread-self"))
        )
    except OSError:
        return False


def _dies_of_it(status: dict[bytes, bytes]) -> bool:
    masks = (int(status.get(key, b"0"), 16) for key in (b"SigCgt", b"SigIgn", b"SigBlk"))
    return not any(mask >> (_SIGTERM - 1) & 1 for mask in masks)


def _descends_from_us(status: dict[bytes, bytes]) -> bool:
    """A fork server's workers are grandchildren."""
    while (parent := int(status[b"PPid"])) not in (0, os.getpid()):
        status = _status(parent)
    return parent != 0


def _status(pid: int | str) -> dict[bytes, bytes]:
    with open(f"/proc/{pid}/status", "rb", buffering=0) as file:
        lines = (line.split() for line in file.read().splitlines())
    return {words[0].rstrip(b":"): words[1] for words in lines if len(words) > 1}

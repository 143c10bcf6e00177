"""How many workers this process is one of."""

import contextlib
import os

from hprof.dumpfile.write import encode_record
from hprof.engine.process.program import is_worker_of_multiprocessing
from hprof.system import proc
from hprof.system.descriptors import list_aside, read_aside

# Each is a few system calls, which a snapshot must wait for.
_MOST_READS = 256
_NO_DIGITS = dict.fromkeys(b"0123456789")


def workers_record() -> bytes:
    return encode_record("process", {"workers": count_workers()})


def count_workers() -> int:
    """Its parent's children that have its command line but for the numbers. 0 if that is not known."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        if (parent := os.getppid()) > 0 and (proc.is_fork() or is_worker_of_multiprocessing()):
            own = _command("self")
            return sum(_command(pid) == own for pid in _children(parent))
    return 0


def _children(parent: int) -> list[str]:
    """Empty if there are too many to look at."""
    threads = [name for name in list_aside(f"/proc/{parent}/task") if name.isdigit()]
    if len(threads) > _MOST_READS:
        return []
    pids = []
    for thread in threads:
        with contextlib.suppress(OSError):  # it has just ended
            pids += read_aside(f"/proc/{parent}/task/{thread}/children").decode().split()
    return pids if len(pids) <= _MOST_READS else []


def _command(pid: str) -> str | None:
    try:
        return " ".join(proc.command_line(pid)).translate(_NO_DIGITS).strip()
    except OSError:
        return None

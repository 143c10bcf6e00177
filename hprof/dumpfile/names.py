"""The names of the files in an output folder: `<run>.<pid>.<reason>[-N].hpdump` and `<run>.<pid>.hprec`.

The native guard names its own dumps, since it can't run Python: core/guard/dump.c follows the same pattern.
"""

import os
import re
import time
from typing import NamedTuple

DUMP_SUFFIX = ".hpdump"
RECORDER_SUFFIX = ".hprec"
OUT_OF_MEMORY_REASONS = ("near_limit", "memory_error")

_RUN = r"[0-9]{8}-[0-9]{6}-[0-9a-f]{4,}"
_NAME = rf"({_RUN})\.([0-9]+)(?:\.([a-z0-9_]+)(?:-([0-9]+))?\.hpdump|\.hprec)"


class FileName(NamedTuple):
    """What a file's name says. A recorder file has no reason; a reason's first dump is number 1."""

    run: str
    pid: int
    reason: str | None
    number: int = 1

    @property
    def is_recorder(self) -> bool:
        return self.reason is None

    @property
    def is_out_of_memory(self) -> bool:
        return self.reason in OUT_OF_MEMORY_REASONS


def new_run_id() -> str:
    """Make an id that sorts by time, such as `20261225-063000-ab1207c4`.

    It ends with the second's fraction, then random digits: containers that share a folder share pids too.
    """
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    fraction = (nanoseconds << 16) // 10**9
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(seconds))}-{fraction:04x}{os.urandom(2).hex()}"


def is_run_id(text: str) -> bool:
    return re.fullmatch(_RUN, text) is not None


def dump_name(run: str, pid: int, reason: str, number: int = 1) -> str:
    """Name a dump. A reason may be any text, so it is reduced to what is safe in a name."""
    word = re.sub("[^a-z0-9]+", "_", reason.lower())[:40] or "manual"
    return f"{run}.{pid}.{word}{f'-{number}' if number > 1 else ''}{DUMP_SUFFIX}"


def recorder_name(run: str, pid: int) -> str:
    return f"{run}.{pid}{RECORDER_SUFFIX}"


def parse(name: str) -> FileName | None:
    """Read a file's base name. None if hprof would not have chosen it."""
    match = re.fullmatch(_NAME, name)
    if match is None:
        return None
    run, pid, reason, number = match.groups()
    return FileName(run, int(pid), reason, int(number or 1))

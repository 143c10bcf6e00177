"""Tells one state of a file from any other, without reading it all."""

import os
import stat
import zlib
from contextlib import suppress
from typing import NamedTuple

_END_BYTES = 4096


class Stamp(NamedTuple):
    """Take it before reading the file."""

    path: str
    size: int
    state: str


def stamp_of(path: str | os.PathLike[str]) -> Stamp | None:
    """None for what is not a regular file. Both its ends are read, since a file system's clock is coarse."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((facts := os.stat(path)).st_mode):
            with open(path, "rb") as file:
                start = file.read(_END_BYTES)
                file.seek(max(facts.st_size - _END_BYTES, 0))
                ends = zlib.crc32(start + file.read(_END_BYTES))
            state = f"{facts.st_ino}-{facts.st_size}-{facts.st_mtime_ns}-{facts.st_ctime_ns}-{ends}"
            return Stamp(os.path.realpath(path), facts.st_size, state)
    return None

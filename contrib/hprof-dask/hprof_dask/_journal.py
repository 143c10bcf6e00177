"""Which task ran on which thread, and when: kept in a file, since the worker may be killed at any instant."""

import contextlib
import os
import struct
import threading
import time
from pathlib import Path
from typing import NamedTuple

from dask.typing import Key
from dask.utils import key_split

_FILE = "tasks.bin"
_RECORD = struct.Struct("<qqq72s160s")
_SLOTS = 16_384  # then the oldest are written over


class Stretch(NamedTuple):
    """Tasks of one name that a thread ran in a row. `key` is the last; `end_ns` is 0 while it runs."""

    thread_id: int
    start_ns: int
    end_ns: int
    name: str
    key: str


class Journal(dict[int, Key]):
    """Takes the place of a worker's `active_threads`, which each task's own thread sets and clears.

    No plugin hook says which thread a running task is on. The worker's lock on that dict guards this too.
    """

    def __init__(self, folder: Path, running: dict[int, Key]) -> None:
        super().__init__(running)
        self._descriptor: int | None = os.open(folder / _FILE, os.O_WRONLY | os.O_CREAT, 0o600)
        self._latest: dict[int, tuple[int, Stretch]] = {}
        self._written = 0

    def __setitem__(self, thread: int, key: Key) -> None:
        super().__setitem__(thread, key)
        thread_id, name = threading.get_native_id(), key_split(key)
        number, stretch = self._latest.get(thread, (0, None))
        is_recent = self._written - number < _SLOTS // 2
        if not (stretch and is_recent and (stretch.thread_id, stretch.name) == (thread_id, name)):
            number, stretch = self._written, Stretch(thread_id, time.time_ns(), 0, name, "")
            self._written += 1
        self._write(thread, number, stretch._replace(end_ns=0, key=str(key)))

    def __delitem__(self, thread: int) -> None:
        super().__delitem__(thread)
        if thread in self._latest:
            number, stretch = self._latest[thread]
            self._write(thread, number, stretch._replace(end_ns=time.time_ns()))

    def forget(self, key: Key) -> None:
        """A task that began before this journal did has ended, and told only the dict that it began with."""
        for thread in [thread for thread in self if self[thread] == key and thread not in self._latest]:
            del self[thread]

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = None

    def _write(self, thread: int, number: int, stretch: Stretch) -> None:
        self._latest[thread] = number, stretch
        if self._descriptor is not None:
            record = _RECORD.pack(*stretch[:3], *(text.encode(errors="replace") for text in stretch[3:]))
            with contextlib.suppress(OSError):  # a full disk costs the task's name, never the task
                os.pwrite(self._descriptor, record, number % _SLOTS * _RECORD.size)


def read(folder: Path) -> list[Stretch]:
    """The journal in `folder`, oldest first."""
    try:
        data = (folder / _FILE).read_bytes()
    except OSError:
        return []
    rows = _RECORD.iter_unpack(data[: len(data) - len(data) % _RECORD.size])
    stretches = (Stretch._make([*row[:3], _text(row[3]), _text(row[4])]) for row in rows if row[0])
    return sorted(stretches, key=lambda stretch: stretch.start_ns)


def _text(field: bytes) -> str:
    return field.rstrip(b"\0").decode(errors="ignore")

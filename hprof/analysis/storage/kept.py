"""Works out each array of a large dump only once, for this command and all that follow."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numpy.typing import NDArray

from hprof.analysis.storage import cores, room
from hprof.analysis.storage.index import Entry, Index

MAPPED_BYTES = 320 << 20


class Kept:
    """An entry is written beside the work that follows, so nobody may change it afterwards.

    With no index, every entry is worked out when it is asked for.
    """

    def __init__(self, index: Index | None = None) -> None:
        self._index = index if index and index.can_keep else None
        self._writers: dict[str, threading.Thread] = {}

    @property
    def keeps(self) -> bool:
        return self._index is not None

    def array(self, name: str, make: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        return self.entry(name, lambda: {"values": make()})["values"]

    def entry(self, name: str, make: Callable[[], Entry], is_early: bool = False) -> Entry:
        """A large entry that `is_early` is used from its file, which leaves its memory to the later ones."""
        if self._index is None:
            return make()
        if writer := self._writers.pop(name, None):
            writer.join()
        if (entry := self._index.load(name)) is not None:
            return entry
        entry = make()
        size = sum(values.nbytes for values in entry.values())
        if is_early and (size >= MAPPED_BYTES or (size >= room.LEAST_BYTES and room.is_short_of(size))):
            self._index.save(name, entry)
            return self._index.load(name, is_checked=False) or entry
        self._save_meanwhile(self._index, name, entry)
        return entry

    def _save_meanwhile(self, index: Index, name: str, entry: Entry) -> None:
        def save() -> None:
            with suppress(MemoryError):
                index.save(name, entry)

        if writer := cores.start(save):
            self._writers[name] = writer
        else:
            save()

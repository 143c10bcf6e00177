"""A column as its file has it, at a byte or two a value. Its bytes are in memory, or are left in the file."""

import os
import weakref
from array import array
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.errors import DumpError
from hprof.native import _graph

_WORDS = 5  # for each chunk, as in native/graph/dump/decode.c: first row, rows, coding, offset and size
_NEAR = 256  # the most that usually stands between the bytes of one column and those of the next


class OpenFile:
    """A file that was checked, and stays open while a column needs it. It may be renamed or deleted."""

    def __init__(self, file: BinaryIO, path: str) -> None:
        self._path, self._descriptor = path, os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self._state = self._state_now()

    def decode(self, chunks: NDArray[np.int64], wanted: int | NDArray[np.int64], out: NDArray[Any]) -> None:
        try:
            _graph.decode(self._descriptor, chunks, wanted, out)
            is_same = self._state_now() == self._state
        except ValueError:
            is_same = False
        except OSError as error:
            raise DumpError(f"{self._path} can't be read: {error.strerror or error}") from None
        if not is_same:
            raise DumpError(f"{self._path} has changed since it was opened: load it again")

    def _state_now(self) -> tuple[int, int]:
        facts = os.fstat(self._descriptor)
        return facts.st_size, facts.st_mtime_ns


class Payload(NamedTuple):
    """The bytes of a record's map, and where its file has them."""

    data: bytes
    offset: int

    def find(self, part: bytes, start: int) -> int:
        """A place of `part`, from `start` on. A plain search is slow with so long a pattern."""
        place = self.data.find(len(part).to_bytes(4) + part[:4], start, start + _NEAR) + 4
        return place if place >= 4 and self.data.startswith(part, place) else self.data.index(part, start)


class Encoded:
    """One column's chunks. `bits` is every value or-ed together."""

    def __init__(self, is_text: bool, file: OpenFile | None = None) -> None:
        self.is_text, self.file, self.bits = is_text, file, 0
        self._chunks, self._bytes = array("q"), bytearray()

    def append(self, first_row: int, rows: int, coding: int, data: bytes, offset: int) -> None:
        """`offset` is that of `data` in the file, if it is left there."""
        self._chunks.extend((first_row, rows, coding, offset if self.file else len(self._bytes), len(data)))
        if not self.file:
            self._bytes += data

    def decode(self, wanted: int | NDArray[np.int64], out: NDArray[Any]) -> None:
        """Fill `out` from a first row on, or with some rows in ascending order. It must start as zeros."""
        if not len(out):
            return
        first, last = (wanted, wanted + len(out) - 1) if isinstance(wanted, int) else wanted[[0, -1]]
        chunks = np.frombuffer(self._chunks, np.int64).reshape(-1, _WORDS)
        start, stop = chunks[:, 0].searchsorted([first, last], "right")
        chunks = chunks[max(start - 1, 0) : stop]
        if self.file:
            self.file.decode(chunks, wanted, out)
        else:
            _graph.decode(self._bytes, chunks, wanted, out)

    def texts(self) -> Iterator[tuple[int, list[str]]]:
        """Each chunk's first row and values."""
        for start in range(0, len(self._chunks), _WORDS):
            first_row, rows, _, offset, size = self._chunks[start : start + _WORDS]
            yield first_row, _graph.decode_text(memoryview(self._bytes)[offset : offset + size], rows)

    def layout(self) -> NDArray[np.uint64]:
        """All that `from_layout` needs to know of a column that is left in its file."""
        return np.concatenate([np.array([self.bits], np.uint64), np.frombuffer(self._chunks, np.uint64)])

    @classmethod
    def from_layout(cls, layout: NDArray[np.uint64], file: OpenFile) -> "Encoded":
        column = cls(False, file)
        column.bits = int(layout[0])
        column._chunks.frombytes(layout[1:].tobytes())
        return column

"""A table whose columns stay encoded, at a byte or two a value, until they are asked for."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.dumpfile.schema import (
    ADDRESS_COLUMNS,
    LARGE_TABLES,
    MAX_COLUMNS,
    MAX_ROWS,
    MAX_TEXT,
    TABLES,
    TEXT_COLUMNS,
)
from hprof.native import _graph

_NUMBER_CODINGS = {"varint": 0, "delta": 1, "delta8": 2}  # as in native/graph/varint.c
_LARGEST_SLAB = 64 << 20


class _Chunk(NamedTuple):
    first_row: int
    rows: int
    coding: int
    data: memoryview


class _Encoded:
    """One column's chunks, end to end in a few slabs, so that freeing it returns the memory."""

    def __init__(self, is_text: bool) -> None:
        self.is_text = is_text
        self.chunks: list[_Chunk] = []
        self.bits = 0  # every value, or-ed together
        self._bytes = 0
        self._room = memoryview(bytearray())

    def append(self, first_row: int, rows: int, coding: int, data: bytes) -> None:
        if len(data) > len(self._room):
            # NumPy asks for huge pages, which are much cheaper to fill.
            self._room = np.empty(max(len(data), min(4 * self._bytes, _LARGEST_SLAB)), np.uint8).data
        place, self._room = self._room[: len(data)], self._room[len(data) :]
        place[:] = data
        self._bytes += len(data)
        self.chunks.append(_Chunk(first_row, rows, coding, place))


def _shortened(texts: Iterable[str]) -> list[str]:
    return [text[:MAX_TEXT] for text in texts]


class Table(Mapping[str, Any]):
    """Column name to a NumPy array, or to a list for text. A documented column is never missing.

    Addresses are uint64 and other numbers int64, except in the two tables of the object graph,
    where they have the narrowest unsigned type that holds them.
    """

    def __init__(self, name: str, columns: Mapping[str, Any] | None = None) -> None:
        self.name = name
        self.rows = 0
        self._encoded: dict[str, _Encoded] = {}
        self._decoded: dict[str, Any] = {}
        self._released: set[str] = set()
        for column, values in (columns or {}).items():
            self.rows = len(values)
            is_text = self._is_text(column) or (self.rows > 0 and isinstance(values[0], str))
            wide = np.uint64 if column in ADDRESS_COLUMNS else np.int64
            self._decoded[column] = _shortened(values) if is_text else np.asarray(values, wide)

    def __getitem__(self, column: str) -> Any:
        if column not in self._decoded:
            if column not in self:
                raise KeyError(column)
            self._decoded[column] = self._texts(column) if self._is_text(column) else self.numbers(column)
            self._encoded.pop(column, None)
        return self._decoded[column]

    def __contains__(self, column: object) -> bool:
        return column in self._columns()

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns())

    def __len__(self) -> int:
        return len(self._columns())

    def add_chunk(self, chunk: Mapping[str, object]) -> None:
        """Check a chunk and append it. Raises ValueError, saying what is wrong with it."""
        rows, columns = chunk.get("rows"), chunk.get("columns")
        if type(rows) is not int or rows < 0 or not isinstance(columns, dict):
            raise ValueError("it has no row count or no columns")
        if self.rows + rows > MAX_ROWS:
            raise ValueError(f"the table passes the limit of {MAX_ROWS:,} rows")
        readable = [self._add_column(column, value, rows) for column, value in columns.items()]
        if any(readable):
            self.rows += rows
        elif self.name in TABLES:
            raise ValueError("it has no column that can be read")

    def numbers(self, column: str, lead: int = 0) -> NDArray[Any]:
        """A new array of `lead` zeros and then the column. The table does not keep it."""
        values = np.zeros(lead + self.rows, self._dtype(column))
        if column in self._decoded:
            values[lead:] = self._decoded[column]
        elif encoded := self._encoded.get(column):
            for chunk in encoded.chunks:
                start = lead + chunk.first_row
                _graph.decode(chunk.data, chunk.coding, values[start : start + chunk.rows])
        return values

    def pieces(self, column: str) -> Iterator[tuple[int, NDArray[np.uint64]]]:
        """The column a chunk at a time, each with its first row. Rows left out are 0."""
        self._check_kept(column)
        if column in self._decoded:
            yield 0, self._decoded[column].astype(np.uint64)
        elif encoded := self._encoded.get(column):
            for chunk in encoded.chunks:
                values = np.empty(chunk.rows, np.uint64)
                _graph.decode(chunk.data, chunk.coding, values)
                yield chunk.first_row, values

    def release(self, column: str) -> None:
        """Free a column that will not be asked for again."""
        self._encoded.pop(column, None)
        self._decoded.pop(column, None)
        self._released.add(column)

    def _columns(self) -> dict[str, None]:
        names = (*TABLES.get(self.name, ()), *self._encoded, *self._decoded)
        return dict.fromkeys(name for name in names if name not in self._released)

    def _check_kept(self, column: str) -> None:
        if column in self._released:
            raise KeyError(f"{self.name}.{column} was handed over to the graph")

    def _is_text(self, column: str) -> bool:
        if column in self._encoded:
            return self._encoded[column].is_text
        return (self.name, column) in TEXT_COLUMNS

    def _dtype(self, column: str) -> np.dtype[Any]:
        self._check_kept(column)
        if column in self._decoded:
            decoded: NDArray[Any] = self._decoded[column]
            return decoded.dtype
        if column in ADDRESS_COLUMNS:
            return np.dtype(np.uint64)
        if self.name not in LARGE_TABLES:
            return np.dtype(np.int64)
        return np.min_scalar_type(self._encoded[column].bits if column in self._encoded else 0)

    def _texts(self, column: str) -> list[str]:
        texts = [""] * self.rows
        if encoded := self._encoded.get(column):
            for chunk in encoded.chunks:
                stop = chunk.first_row + chunk.rows
                texts[chunk.first_row : stop] = _shortened(_graph.decode_text(chunk.data, chunk.rows))
        return texts

    def _add_column(self, column: object, value: object, rows: int) -> bool:
        """False for a column that a later version added in a coding of its own."""
        match column, value:
            case str(name), [str(coding), bytes(data)]:
                pass
            case _:
                raise ValueError("a column is not a coding and its bytes")
        is_text = coding == "text"
        is_documented = name in TABLES.get(self.name, ())
        if not is_text and coding not in _NUMBER_CODINGS:
            if is_documented:
                raise ValueError(f"column {name!r} has the unknown coding {coding[:40]!r}")
            return False
        if (is_documented or name in self._encoded) and is_text != self._is_text(name):
            raise ValueError(f"column {name[:40]!r} can't have the coding {coding!r}")
        number = _NUMBER_CODINGS.get(coding, 0)
        try:
            bits = _graph.check_text(data, rows) if is_text else _graph.check(data, number, rows)
        except ValueError as error:
            raise ValueError(f"column {name[:40]!r} {error}") from None
        if is_documented and name not in ADDRESS_COLUMNS and bits >> 63:
            raise ValueError(f"column {name!r} has a number out of range")
        encoded = self._encoded.setdefault(name, _Encoded(is_text))
        if len(self._encoded) > MAX_COLUMNS:
            raise ValueError(f"the table passes the limit of {MAX_COLUMNS} columns")
        encoded.append(self.rows, rows, number, data)
        encoded.bits |= bits
        return True

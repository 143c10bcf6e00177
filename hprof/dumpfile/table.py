"""A table whose columns stay encoded, at a byte or two a value, until they are asked for."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hprof.dumpfile.encoded import Encoded, OpenFile, Payload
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

_NUMBER_CODINGS = {"varint": 0, "delta": 1, "delta8": 2}  # as in native/graph/dump/varint.h

# Where a file has the columns of a table, by their names. The key "" has the number of rows.
Layout: TypeAlias = Mapping[str, NDArray[Any]]


def _shortened(texts: Iterable[str]) -> list[str]:
    return [text[:MAX_TEXT] for text in texts]


class Table(Mapping[str, Any]):
    """Column name to a NumPy array, or to a list for text. A documented column is never missing.

    Addresses are uint64 and other numbers int64, except in the two tables of the object graph,
    where they have the narrowest unsigned type that holds them. With a `file`, numbers are left in that.
    """

    def __init__(
        self, name: str, columns: Mapping[str, Any] | None = None, file: OpenFile | None = None
    ) -> None:
        self.name, self.file = name, file
        self.rows = 0
        self._encoded: dict[str, Encoded] = {}
        self._decoded: dict[str, Any] = {}
        self._released: set[str] = set()
        for column, values in (columns or {}).items():
            self.rows = len(values)
            is_text = self._is_text(column) or (self.rows > 0 and isinstance(values[0], str))
            wide = np.uint64 if column in ADDRESS_COLUMNS else np.int64
            self._decoded[column] = _shortened(values) if is_text else np.asarray(values, wide)

    @classmethod
    def from_layout(cls, name: str, layout: Layout, file: OpenFile) -> "Table":
        table = cls(name, file=file)
        table.rows = int(layout[""][0])
        table._encoded = {
            column: Encoded.from_layout(each, file) for column, each in layout.items() if column
        }
        return table

    def layout(self) -> Layout:
        """Of the documented columns of a table that is left in its file."""
        columns = {name: each.layout() for name, each in self._encoded.items() if name in TABLES[self.name]}
        return {"": np.array([self.rows]), **columns}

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

    def add_chunk(self, chunk: Mapping[str, object], payload: Payload | None = None) -> None:
        """Check a chunk and append it. Raises ValueError, saying what is wrong with it."""
        rows, columns = chunk.get("rows"), chunk.get("columns")
        if type(rows) is not int or rows < 0 or not isinstance(columns, dict):
            raise ValueError("it has no row count or no columns")
        if self.rows + rows > MAX_ROWS:
            raise ValueError(f"the table passes the limit of {MAX_ROWS:,} rows")
        is_readable, place = False, 0
        for column, value in columns.items():
            match column, value:
                case str(name), [str(coding), bytes(data)]:
                    pass
                case _:
                    raise ValueError("a column is not a coding and its bytes")
            offset = 0
            if self.file and payload:
                place = payload.find(data, place)
                offset, place = payload.offset + place, place + len(data)
            is_readable |= self._add_column(name, coding, data, rows, offset)
        if is_readable:
            self.rows += rows
        elif self.name in TABLES:
            raise ValueError("it has no column that can be read")

    def numbers(self, column: str, lead: int = 0) -> NDArray[Any]:
        """A new array of `lead` zeros and then the column. The table does not keep it."""
        values = np.zeros(lead + self.rows, self.dtype(column))
        self.decode(column, 0, values[lead:])
        return values

    def part(self, column: str, rows: slice) -> NDArray[Any]:
        """A new array of a stretch of the column."""
        values = np.zeros(rows.stop - rows.start, self.dtype(column))
        self.decode(column, rows.start, values)
        return values

    def decode(self, column: str, wanted: int | NDArray[np.int64], out: NDArray[Any]) -> None:
        """Fill `out` from a first row on, or with some rows in ascending order. It must start as zeros."""
        self._check_kept(column)
        if column in self._decoded:
            out[:] = self._decoded[column][
                slice(wanted, wanted + len(out)) if isinstance(wanted, int) else wanted
            ]
        elif encoded := self._encoded.get(column):
            encoded.decode(wanted, out)

    def dtype(self, column: str) -> np.dtype[Any]:
        self._check_kept(column)
        if column in self._decoded:
            decoded: NDArray[Any] = self._decoded[column]
            return decoded.dtype
        if column in ADDRESS_COLUMNS:
            return np.dtype(np.uint64)
        if self.name not in LARGE_TABLES:
            return np.dtype(np.int64)
        return np.min_scalar_type(self._encoded[column].bits if column in self._encoded else 0)

    def release(self, column: str) -> None:
        """Free a column that will not be asked for again. One that is left in its file takes no room."""
        if self.file:
            return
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

    def _texts(self, column: str) -> list[str]:
        texts = [""] * self.rows
        if encoded := self._encoded.get(column):
            for first_row, some in encoded.texts():
                texts[first_row : first_row + len(some)] = _shortened(some)
        return texts

    def _add_column(self, name: str, coding: str, data: bytes, rows: int, offset: int) -> bool:
        """False for a column that a later version added in a coding of its own."""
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
            if is_text or name in ADDRESS_COLUMNS:
                bits = (_graph.check_text if is_text else _graph.check_addresses)(data, rows)
            else:
                bits = _graph.check(data, number, rows)
        except ValueError as error:
            raise ValueError(f"column {name[:40]!r} {error}") from None
        if is_documented and name not in ADDRESS_COLUMNS and bits >> 63:
            raise ValueError(f"column {name!r} has a number out of range")
        if (encoded := self._encoded.get(name)) is None:
            encoded = self._encoded[name] = Encoded(is_text, None if is_text else self.file)
        if len(self._encoded) > MAX_COLUMNS:
            raise ValueError(f"the table passes the limit of {MAX_COLUMNS} columns")
        encoded.append(self.rows, rows, number, data, offset)
        encoded.bits |= bits
        return True

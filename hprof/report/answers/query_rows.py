"""The answer of `hprof query`, as a table for a terminal or as JSON. Both come row by row."""

import json
import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from hprof.analysis.queries.sql.database import Answer
from hprof.report.formatting import counted, printable

_MEASURED_ROWS = 1000  # so many decide the widths; a later cell that is wider moves the rest of its row
_WIDEST = 80  # no cell is cut, but none is padded to more


def as_maps(answer: Answer) -> Iterator[dict[str, Any]]:
    for row in answer.rows:
        yield dict(zip(answer.columns, map(_plain, row), strict=True))


def json_lines(answer: Answer) -> Iterator[str]:
    """A list, with a row on each line."""
    rows = map(json.dumps, as_maps(answer))
    if (last := next(rows, None)) is None:
        yield "[]"
        return
    yield "["
    for row in rows:
        yield f"  {last},"
        last = row
    yield from (f"  {last}", "]")


def text_lines(answer: Answer) -> Iterator[str]:
    first = list(islice(answer.rows, _MEASURED_ROWS))
    header = [printable(name) for name in answer.columns]
    columns = [[row[i] for row in first] for i in range(len(header))]
    widths = [
        min(max(map(len, [name, *map(_cell, values)])), _WIDEST)
        for name, values in zip(header, columns, strict=True)
    ]
    pads = [str.rjust if any(map(_is_number, values)) else str.ljust for values in columns]

    def line(cells: Iterator[str] | list[str]) -> str:
        return "  ".join(
            pad(cell, width) for pad, cell, width in zip(pads, cells, widths, strict=True)
        ).rstrip()

    yield line(header)
    total = 0
    for row in chain(first, answer.rows):
        total += 1
        yield line(map(_cell, row))
    yield f"({counted(total, 'row')})"


def _plain(value: Any) -> Any:
    """What JSON has. It has no NaN and no infinity, so those are null."""
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(_plain(key)): _plain(item) for key, item in value.items()}
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _cell(value: object) -> str:
    """A number has no commas, so that an id can be pasted into the next command."""
    if value is None:
        return "NULL"
    if _is_number(value):
        return str(value)
    plain = _plain(value)
    return printable(plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False))

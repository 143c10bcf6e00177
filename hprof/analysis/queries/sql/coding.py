"""How a column is held: as an entry of the index, which has only arrays of numbers.

`values` has a number for each row. If there are `texts` or `numbers` too, each is a position in those.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.ranges import batches
from hprof.analysis.graph.row_index import RowIndex
from hprof.analysis.storage.index import Entry

# An entry's texts are one string, and so are the items of a list. DuckDB splits them at these.
TEXT_SEPARATOR: Final = "\x1e"
ITEM_SEPARATOR: Final = "\x1f"


def plain(values: NDArray[Any]) -> Entry:
    return {"values": values}


def coded(positions: NDArray[Any], texts: Sequence[str]) -> Entry:
    """An empty text stands for NULL. DuckDB takes no lone surrogate, so those are spelled out."""
    data = _joined(texts, TEXT_SEPARATOR).encode(errors="backslashreplace")
    return {"values": _narrow(positions, len(texts)), "texts": np.frombuffer(data, np.uint8)}


def coded_numbers(positions: NDArray[Any], numbers: NDArray[Any]) -> Entry:
    """NaN stands for NULL."""
    return {"values": _narrow(positions, len(numbers)), "numbers": numbers}


def one_each(texts: Sequence[str]) -> Entry:
    return coded(np.arange(len(texts)), texts)


def described(keys: NDArray[Any], text_of: Callable[[int], str]) -> Entry:
    """The text of each key, which is asked for once however many rows have it. Key 0 has position 0."""
    positions, distinct = positions_among(keys)
    return coded(positions, [text_of(key) for key in distinct.tolist()])


def positions_among(keys: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The position of each key among 0 and the distinct keys, and those. It needs little room."""
    some = [np.unique(keys[batch]) for batch in batches(len(keys))]
    distinct = np.unique(np.concatenate([np.zeros(1, keys.dtype), *some]))
    index, positions = RowIndex(distinct), np.empty(len(keys), np.min_scalar_type(len(distinct)))
    for batch in batches(len(keys)):
        positions[batch] = index.find(keys[batch].astype(np.uint64))
    return positions, distinct


def joined(items: Iterable[str]) -> str:
    return _joined(items, ITEM_SEPARATOR)


def _joined(texts: Iterable[str], separator: str) -> str:
    spelled_out = ascii(separator)[1:-1]
    return separator.join(text.replace(separator, spelled_out) for text in texts)


def _narrow(positions: NDArray[Any], count: int) -> NDArray[Any]:
    return positions.astype(np.min_scalar_type(count), copy=False)

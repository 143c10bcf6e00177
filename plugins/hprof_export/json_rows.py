"""Streams long JSON arrays, without a Python object for each number."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

BATCH = 1 << 16


def batches(count: int) -> Iterator[slice]:
    return (slice(start, min(start + BATCH, count)) for start in range(0, count, BATCH))


def write_array(stream: BinaryIO, key: str, pieces: Iterable[bytes]) -> None:
    """Write `,"key":[...]` from pieces that are each empty or some items with commas between them."""
    stream.write(b',\n"%s":[' % key.encode())
    for position, piece in enumerate(filter(None, pieces)):
        stream.write(b",\n" if position else b"")
        stream.write(piece)
    stream.write(b"]")


def items(values: Iterable[object]) -> Iterator[bytes]:
    """Pieces of any values that JSON can hold."""
    remaining = iter(values)
    while batch := list(islice(remaining, 1024)):
        yield json.dumps(batch, separators=(",", ":"))[1:-1].encode()


def rows(*columns: NDArray[Any] | Sequence[int] | int) -> bytes:
    """A piece with the columns' numbers, which are below 2**32, row by row. A lone number is repeated."""
    arrays = np.broadcast_arrays(*(np.atleast_1d(np.asarray(column, np.uint32)) for column in columns))
    widths = [len(str(values.max(initial=0))) for values in arrays]
    text = np.full((sum(widths) + len(widths), len(arrays[0])), ord(","), np.uint8)
    start = 0
    for values, width in zip(arrays, widths, strict=True):
        for place in range(width):
            rest = values // 10
            digits = (values - rest * 10).astype(np.uint8) + ord("0")
            text[start + width - 1 - place] = digits * (values > 0) if place else digits
            values = rest
        start += width + 1
    return text.T.tobytes().translate(None, b"\0")[:-1]  # a NUL stands for a leading zero

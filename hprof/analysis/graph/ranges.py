"""Ranges of rows, for working on long columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BATCH = 1 << 18


def batches(count: int) -> Iterator[slice]:
    """Slices that cover `count` rows, each small enough that temporary copies of it don't matter."""
    return (slice(start, min(start + _BATCH, count)) for start in range(0, count, _BATCH))


def joined_ranges(starts: NDArray[Any], stops: NDArray[Any]) -> NDArray[np.int64]:
    """The ranges from each start to its stop, end to end."""
    lengths = stops.astype(np.int64) - starts
    result: NDArray[np.int64] = np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(
        lengths.sum()
    )
    return result

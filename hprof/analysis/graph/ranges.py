"""Ranges of rows, for working on long columns."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.storage import cores

_Result = TypeVar("_Result")

_BATCH = 1 << 18
LEAST_ROWS_A_THREAD = 1 << 20


def batches(count: int) -> Iterator[slice]:
    """Slices that cover `count` rows, each small enough that temporary copies of it don't matter."""
    return (slice(start, min(start + _BATCH, count)) for start in range(0, count, _BATCH))


def threads_for(count: int) -> int:
    """How many threads are worth starting for so many rows."""
    return min(cores.count(), count // LEAST_ROWS_A_THREAD) if count >= 2 * LEAST_ROWS_A_THREAD else 1


def for_batches(count: int, work: Callable[[slice], _Result]) -> list[_Result]:
    """The result for each of the `batches`, which are shared among the cores."""
    return cores.each(work, batches(count), threads_for(count))


def rows_where(count: int, test: Callable[[slice], NDArray[np.bool_]]) -> NDArray[np.intp]:
    """The rows that pass a test, which is given one batch at a time."""
    found = for_batches(count, lambda batch: np.flatnonzero(test(batch)) + batch.start)
    return np.concatenate([np.zeros(0, np.intp), *found])


def joined_ranges(starts: NDArray[Any], stops: NDArray[Any]) -> NDArray[np.int64]:
    """The ranges from each start to its stop, end to end."""
    lengths = stops.astype(np.int64) - starts
    result: NDArray[np.int64] = np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(
        lengths.sum()
    )
    return result

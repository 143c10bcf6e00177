"""Adds up all the nodes by their group and type, on all cores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.columns import Columns
from hprof.analysis.graph.decoding.column import Column
from hprof.analysis.graph.ranges import batches, threads_for
from hprof.analysis.storage import cores
from hprof.native import _graph


def tally(
    graph: Columns,
    groups: NDArray[Any],
    row_of_group: NDArray[Any],
    column_of_type: NDArray[Any],
    shape: tuple[int, int],
    amounts: Column | NDArray[Any],
    skipped: int,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each cell, the number of its nodes that have no `skipped` flag, and the sum of their amounts."""
    first_cell, column = row_of_group.astype(np.int64) * shape[1], column_of_type.astype(np.int64)
    types, flags, threads = graph.type, graph.flags, threads_for(graph.node_count)

    def add_up(share: int) -> NDArray[np.uint64]:
        totals = np.zeros((*shape, 2), np.uint64)
        for batch in list(batches(graph.node_count))[share::threads]:
            some = groups[batch], types[batch], flags[batch], amounts[batch]
            _graph.tally(*some, first_cell, column, skipped, totals)
        return totals

    totals = np.array(cores.each(add_up, range(threads), threads), np.float64).sum(axis=0)
    return totals[..., 0], totals[..., 1]

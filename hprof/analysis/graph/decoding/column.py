"""A fact about each node that is seldom needed for all at once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.ranges import for_batches
from hprof.analysis.storage import room
from hprof.dumpfile.table import Table

# To look up one node takes as long as to decode so many. After the time of so many passes, all are kept.
_ROWS_A_LOOKUP, _MOST_PASSES = 1 << 13, 40


class Column:
    """It is indexed like an array, and `[:]` gives all of it. Node 0 has 0. Do not change what it gives.

    That of a large dump is decoded from the file each time.
    `is_blank` picks, of some nodes, those that count as 0.
    """

    __iter__ = None

    def __init__(self, table: Table, name: str, is_blank: Callable[[Any], Any] | None = None) -> None:
        self._table, self._name, self._is_blank = table, name, is_blank
        self._count, self.dtype = table.rows + 1, table.dtype(name)
        self._rows_decoded = 0
        self._whole: NDArray[Any] | None = None
        if not table.file:
            self._whole = self.copy()
        table.release(name)

    def __getitem__(self, nodes: Any) -> Any:
        if self._whole is not None:
            return self._whole[nodes]
        if isinstance(nodes, slice):
            start, stop, step = nodes.indices(self._count)
            if step != 1 or stop - start == self._count:
                return self.copy()[nodes]
            return self._fill(start, np.zeros(max(stop - start, 0), self.dtype))
        if self._rows_decoded > _MOST_PASSES * self._count:  # not for slices, which threads take at once
            self._whole = self.copy()
            return self._whole[nodes]
        nodes = np.asarray(nodes)
        nodes = np.flatnonzero(nodes) if nodes.dtype == np.bool_ else nodes.astype(np.int64, copy=False)
        return self._pick(nodes.ravel()).reshape(nodes.shape)[()]

    def copy(self) -> NDArray[Any]:
        """All of it, as a new array."""
        if self._whole is not None:
            return self._whole.copy()
        values = room.zeros(self._count, self.dtype)
        for_batches(self._count, lambda batch: self._fill(batch.start, values[batch]))
        return values

    def _fill(self, start: int, values: NDArray[Any]) -> NDArray[Any]:
        self._table.decode(self._name, max(start - 1, 0), values[start == 0 :])
        if self._is_blank:
            values[self._is_blank(slice(start, start + len(values)))] = 0
        return values

    def _pick(self, nodes: NDArray[np.int64]) -> NDArray[Any]:
        self._rows_decoded += min(len(nodes) * _ROWS_A_LOOKUP, self._count)
        if len(nodes) and not -self._count <= nodes.min() <= nodes.max() < self._count:
            raise IndexError("there is no such node")
        if (nodes < 0).any():
            nodes = nodes % self._count
        order = slice(None) if (nodes[1:] >= nodes[:-1]).all() else nodes.argsort()
        rows, values = nodes[order] - 1, np.zeros(len(nodes), self.dtype)
        first = int(rows.searchsorted(0))
        self._table.decode(self._name, rows[first:], values[first:])
        values[order] = values.copy()
        if self._is_blank:
            values[self._is_blank(nodes)] = 0
        return values

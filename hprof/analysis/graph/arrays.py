"""What a dump tells of arrays, tensors and tables: their dtypes, shapes and bases, and a table's columns."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.sizes import size
from hprof.dumpfile.table import Table

_LONGEST_TEXT = 300


class Arrays:
    """Each method takes nodes of one type, and says only what is true of them all. It may say nothing."""

    def __init__(self, table: Table, nodes: NDArray[np.int32], text: Callable[[int], str]) -> None:
        """`nodes` has the node of each of the table's rows, or 0."""
        self._table, self._text, self.node_of_row = table, text, nodes
        distinct, rows = np.unique(nodes, return_index=True)
        self.nodes, self._rows = distinct[distinct > 0], rows[distinct > 0]

    def __contains__(self, node: int) -> bool:
        return bool(len(self._rows_of(np.array([node]))))

    def dtype(self, nodes: NDArray[Any]) -> str:
        return self._common("dtype", nodes)

    def form(self, nodes: NDArray[Any]) -> str:
        """Such as `float32[64, 128]`, or `float32` if the shapes differ."""
        return self.dtype(nodes) + self._common("shape", nodes)

    def column(self, nodes: NDArray[Any]) -> str:
        """The columns that have most of the bytes of a table whose columns are not Python objects."""
        return self._common("column", nodes)

    def base(self, nodes: NDArray[Any]) -> str:
        """Such as `a view of 8.0 MiB`. A base counts once, however many views it has."""
        rows = self._rows_of(nodes)
        rows = rows[self._table["base"][rows] != 0]
        if not len(rows):
            return ""
        first = np.unique(self._table["base"][rows], return_index=True)[1]
        amount = size(self._table["base_bytes"][rows[first]].sum(dtype=np.float64))
        if len(rows) == 1:
            return f"{'a' if len(nodes) == 1 else 'one a'} view of {amount}"
        some = f"{len(rows):,} of them " if len(rows) < len(nodes) else ""
        return f"{some}views of {amount}{' in all' if len(first) > 1 else ''}"

    def _rows_of(self, nodes: NDArray[Any]) -> NDArray[np.intp]:
        places = self.nodes.searchsorted(nodes.astype(self.nodes.dtype))
        is_inside = places < len(self.nodes)
        places = places[is_inside]
        rows: NDArray[np.intp] = self._rows[places[self.nodes[places] == nodes[is_inside]]]
        return rows

    def _common(self, column: str, nodes: NDArray[Any]) -> str:
        rows = self._rows_of(nodes)
        if not len(rows) or len(rows) < len(nodes):
            return ""
        texts = map(self._text, np.unique(self._table[column][rows]))
        first = next(texts)
        return first[:_LONGEST_TEXT] if all(text == first for text in texts) else ""

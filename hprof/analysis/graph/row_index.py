"""Finds the rows of many addresses or ids at once."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.native import _graph

_SPARE_SLOTS = 4096
_MAX_SLOTS = 2**31 - 2


class RowIndex:
    """Maps each key to the first row that has it. `aligned` says that keys are mostly multiples of 16."""

    def __init__(self, keys: NDArray[Any], aligned: bool = False) -> None:
        keys = np.ascontiguousarray(keys, np.uint64)
        slots = np.zeros(min(2 * len(keys) + _SPARE_SLOTS, _MAX_SLOTS), np.uint32)
        self._index = (keys, slots, int.from_bytes(os.urandom(8)), 4 if aligned else 0)
        _graph.index_build(self._index)

    def find(self, wanted: NDArray[Any]) -> NDArray[np.int32]:
        """The row of each wanted key, or -1."""
        rows = np.empty(len(wanted), np.int32)
        _graph.index_find(self._index, np.ascontiguousarray(wanted), rows)
        return rows

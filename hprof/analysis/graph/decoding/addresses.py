"""Finds the node at the address of each of a dump's references."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.ranges import batches, for_batches
from hprof.analysis.storage import room
from hprof.dumpfile.table import Table
from hprof.native import _graph


class Addresses:
    """Call `gather`, which takes one core, and then `place`. Of objects at one address, the first counts."""

    def __init__(self, objects: Table) -> None:
        self._objects, self._known = objects, _graph.addresses_new(int.from_bytes(os.urandom(8)))
        self._nodes = np.zeros(0, np.int32)

    def gather(self) -> None:
        for batch in batches(self._objects.rows):
            _graph.addresses_add(self._known, self._objects.part("address", batch))

    def place(self) -> None:
        self._nodes = room.zeros(_graph.addresses_rank(self._known), np.int32)
        if len(self._nodes) == self._objects.rows:  # no two threads can write to one place
            for_batches(self._objects.rows, self._place)
        else:
            for batch in reversed(list(batches(self._objects.rows))):
                self._place(batch)

    def find(self, wanted: NDArray[Any], out: NDArray[np.int32]) -> None:
        """An address that has no object gets node 0."""
        _graph.addresses_find(self._known, self._nodes, np.ascontiguousarray(wanted), out)

    def _place(self, batch: slice) -> None:
        _graph.addresses_place(
            self._known, self._nodes, self._objects.part("address", batch), batch.start + 1
        )

"""Ids for DevTools, which compares two snapshots by them. They must be odd and below 2**32.

An object that was tracked has an id that follows from its allocation id, and so grows with time.
Any other has a lower one that follows from its address, and so lasts as long as the object does.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import hprof

_FIRST_SLOT = 1 << 17  # the ids of lower slots are for nodes that are not objects
_ADDRESS_SLOTS = 1 << 29
_FIRST_TRACKED = _FIRST_SLOT + _ADDRESS_SLOTS
_TRACKED_SLOTS = (1 << 31) - _FIRST_TRACKED
MAX_SYNTHETIC = _FIRST_SLOT


class NodeIds:
    def __init__(self, graph: hprof.ObjectGraph, tracked: bool) -> None:
        by_time = graph.allocation_id > 0 if tracked else np.zeros(len(graph.address), np.bool_)
        allocations = graph.allocation_id[by_time].astype(np.int64)
        # After a long run, allocation ids no longer fit. Their ranks do, but hold only for this file.
        self._ranked = np.sort(allocations) if allocations.max(initial=0) >= _TRACKED_SLOTS else None
        slots = _distinct(((graph.address >> 4) % _ADDRESS_SLOTS).astype(np.uint32)) + _FIRST_SLOT
        slots[by_time] = self._slots(allocations)
        self.of_nodes: NDArray[np.uint32] = slots * 2 + 1

    def last_before(self, allocation_ids: NDArray[Any]) -> NDArray[Any]:
        """For each allocation id, the highest id that a node allocated up to then can have."""
        ids: NDArray[Any] = self._slots(allocation_ids) * 2 + 1
        return ids

    def _slots(self, allocation_ids: NDArray[Any]) -> NDArray[Any]:
        if self._ranked is not None:
            allocation_ids = self._ranked.searchsorted(allocation_ids, "right")
        slots: NDArray[Any] = np.minimum(allocation_ids, _TRACKED_SLOTS - 1) + _FIRST_TRACKED
        return slots


def _distinct(slots: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Give each repeat of a slot one that no node has."""
    order = slots.argsort(kind="stable")
    ascending = slots[order]
    repeats = order[1:][ascending[1:] == ascending[:-1]]
    free = np.ones(len(slots), np.bool_)  # among the first so many slots, enough are free
    free[ascending[ascending < len(free)]] = False
    slots[repeats] = np.flatnonzero(free)[: len(repeats)]
    return slots

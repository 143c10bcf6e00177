"""Questions about the dominator tree, or any tree given as each node's parent with node 0 as its root."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.storage import room
from hprof.native import _graph


def subtree_sums(parent: NDArray[np.int32], values: NDArray[Any]) -> NDArray[Any]:
    """Each node's value plus those of all below it: as uint32 if the total fits, else as uint64."""
    return add_up_subtrees(parent, values.copy())


def add_up_subtrees(parent: NDArray[np.int32], values: NDArray[Any]) -> NDArray[Any]:
    """The same, in the place of `values` if they have that type."""
    sums, wide = values, np.uint32 if values.sum(dtype=np.float64) < 2**32 else np.uint64
    if values.dtype != wide:
        sums = room.zeros(len(values), wide)
        np.copyto(sums, values, "unsafe")
    del values
    _graph.subtree_sums(parent, sums)
    return sums


def preorder(parent: NDArray[np.int32]) -> NDArray[np.int32]:
    """The nodes depth first, so that each subtree is one run that starts with its top."""
    order = np.empty(len(parent), np.int32)
    return order[: _graph.preorder(parent, order)]


def outermost(parent: NDArray[np.int32], group: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether each node has no ancestor in its own group. Groups are small numbers from 0 up.

    Adding up the retained sizes of these nodes counts nothing twice within a group.
    """
    mask = np.zeros(len(parent), np.bool_)
    _graph.outermost(parent, np.ascontiguousarray(group), int(group.max()) + 1, mask)
    return mask

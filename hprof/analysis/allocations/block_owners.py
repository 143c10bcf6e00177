"""Joins the `owners` table to the `samples` table: which object owns each sampled block."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.row_index import RowIndex
from hprof.dumpfile.contents import Contents

_MAX_PREHEADER = 64  # an object starts at most this far into its own block


class BlockOwners(NamedTuple):
    """Columns with a row for each sampled block that has an owner, in the order of the `owners` table."""

    row: NDArray[np.int32]  # the block's row in the `samples` table
    address: NDArray[np.uint64]  # the owner's address
    counted: NDArray[np.bool_]  # whether the owner's size includes the block
    is_object: NDArray[np.bool_]  # whether the block is the owner itself


def block_owners(contents: Contents) -> BlockOwners:
    owners = contents.table("owners")
    rows = RowIndex(contents.table("samples")["address"], aligned=True).find(owners["block"])
    found = rows >= 0
    blocks, objects = owners["block"][found], owners["object"][found]
    return BlockOwners(
        rows[found], objects, owners["counted"][found] != 0, objects - blocks <= _MAX_PREHEADER
    )

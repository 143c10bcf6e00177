"""Counts objects by type."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.trees import outermost
from hprof.analysis.owners.ownership import Ownership
from hprof.dumpfile.schema import ObjectFlag

_NOT_COUNTED = ObjectFlag.OWN | ObjectFlag.SYNTHETIC


class TypeCount(NamedTuple):
    name: str
    module: str
    objects: int
    bytes: int
    retained_bytes: int = 0


def count_by_type(tree: Ownership, part_of_group: NDArray[np.int32], parts: int) -> list[list[TypeCount]]:
    """For each part of the heap, its types, most bytes first. A group whose part is -1 is in none."""
    counts, sizes = _tally(tree, part_of_group, parts)
    return [_rows(tree, counts[part], sizes[part], np.zeros_like(sizes[part])) for part in range(parts)]


def all_types(tree: Ownership) -> list[TypeCount]:
    """Every type, most retained bytes first. Objects that another of their type retains count once."""
    graph = tree.graph
    counts, sizes = _tally(tree, np.zeros(len(tree), np.int32), 1)
    types = tree.same_type.astype(graph.type.dtype)[graph.type]
    is_outermost = outermost(graph.dominator, types)
    retained = np.zeros(len(graph.types))
    for batch in graph.batches():
        counts_here = is_outermost[batch] & (graph.flags[batch] & _NOT_COUNTED == 0)
        retained += np.bincount(types[batch], graph.retained[batch] * counts_here, len(retained))
    rows = _rows(tree, counts[0], sizes[0], np.maximum(retained, sizes[0]))
    return sorted(rows, key=lambda row: -row.retained_bytes)


def _tally(
    tree: Ownership, part_of_group: NDArray[np.int32], parts: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Objects and bytes by part and type. What was found only by sampling is scaled up."""
    graph, blocks, width = tree.graph, tree.blocks, len(tree.graph.types)
    counts, sizes = np.zeros((parts + 1) * width), np.zeros((parts + 1) * width)
    first_cell = (part_of_group.astype(np.intp) + 1) * width
    for batch in graph.batches():
        cells = first_cell[tree.group[batch]] + tree.same_type[graph.type[batch]]
        cells *= graph.flags[batch] & (_NOT_COUNTED | ObjectFlag.SAMPLED_ONLY) == 0
        counts += np.bincount(cells, minlength=len(counts))
        sizes += np.bincount(cells, graph.size[batch], len(sizes))
    is_sampled = (
        graph.flags[blocks.owner] & (_NOT_COUNTED | ObjectFlag.SAMPLED_ONLY) == ObjectFlag.SAMPLED_ONLY
    )
    cells = (first_cell[tree.group[blocks.owner]] + tree.same_type[graph.type[blocks.owner]]) * is_sampled
    counts += np.bincount(cells, blocks.weight * blocks.is_object, len(counts))
    sizes += np.bincount(cells, blocks.bytes, len(sizes))
    return counts.reshape(-1, width)[1:], sizes.reshape(-1, width)[1:]


def _rows(
    tree: Ownership, counts: NDArray[np.float64], sizes: NDArray[np.float64], retained: NDArray[np.float64]
) -> list[TypeCount]:
    types, present = tree.graph.types, np.flatnonzero(counts)
    return [
        TypeCount(types[row].name, types[row].module, *(round(n[row]) for n in (counts, sizes, retained)))
        for row in present[np.argsort(-sizes[present], kind="stable")]
    ]

"""Counts objects by type."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.graph import Graph
from hprof.analysis.graph.tally import tally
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


def retained_by_type(graph: Graph) -> NDArray[np.float64]:
    """For the first type of each name. Objects that another of their type retains count once."""

    def add_up() -> NDArray[np.float64]:
        is_outermost = outermost(graph.dominator, graph.same_type.astype(graph.type.dtype)[graph.type])
        rows, shape = np.arange(2), (2, len(graph.types))
        _, sums = tally(graph, is_outermost, rows, graph.same_type, shape, graph.retained, _NOT_COUNTED)
        graph.let_go("dominator", "retained")
        return np.ascontiguousarray(sums[1])

    return graph.kept.array("retained_by_type", add_up)


def all_types(tree: Ownership, retained: NDArray[np.float64]) -> list[TypeCount]:
    """Every type, most retained bytes first."""
    counts, sizes = _tally(tree, np.zeros(len(tree), np.int32), 1)
    rows = _rows(tree, counts[0], sizes[0], np.maximum(retained, sizes[0]))
    return sorted(rows, key=lambda row: -row.retained_bytes)


def _tally(
    tree: Ownership, part_of_group: NDArray[np.int32], parts: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Objects and bytes by part and type. What was found only by sampling is scaled up."""
    graph, blocks, width = tree.graph, tree.blocks, len(tree.graph.types)
    row_of_group, skipped = part_of_group.astype(np.intp) + 1, _NOT_COUNTED | ObjectFlag.SAMPLED_ONLY
    totals = tally(graph, tree.group, row_of_group, graph.same_type, (parts + 1, width), graph.size, skipped)
    counts, sizes = (each.flatten() for each in totals)
    first_cell = row_of_group * width
    is_sampled = (
        graph.flags[blocks.owner] & (_NOT_COUNTED | ObjectFlag.SAMPLED_ONLY) == ObjectFlag.SAMPLED_ONLY
    )
    cells = (first_cell[tree.group[blocks.owner]] + graph.same_type[graph.type[blocks.owner]]) * is_sampled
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

"""The top of the dominator tree, in the form of `largest_owners`. Small siblings of a type share a row."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.labels import object_text
from hprof.analysis.owners.ownership import Ownership
from hprof.analysis.owners.path_text import step_text
from hprof.analysis.owners.tree_rows import add_left_out, tell_types_apart
from hprof.dumpfile.schema import ObjectFlag

_LEVELS = 14
_ROWS_A_LEVEL = 80
_SHARE_ALONE = 0.005
_LEAST_SHARE = 0.0005
_ALONE = 1 << 31


def dominator_tree(tree: Ownership) -> dict[str, Any]:
    """One pass over the nodes for each level, so that no list of children is ever built."""
    graph = tree.graph
    total = int(graph.retained[0])
    top: dict[str, Any] = {"name": "heap", "type": "", "count": 1, "retained_bytes": total, "children": []}
    level = [top]
    row_of = np.zeros(graph.node_count, np.uint8)  # a node's place in `level` from 1; 0 if it is not there
    row_of[0] = 1
    listed: list[tuple[dict[str, Any], int]] = []
    for depth in range(_LEVELS + 1):
        counts: Counter[int] = Counter()
        sizes: Counter[int] = Counter()
        examples: dict[int, int] = {}
        for batch in graph.batches():
            nodes, keys = _children(tree, row_of, batch, total)
            distinct, first, key_of = np.unique(keys, return_index=True, return_inverse=True)
            examples.update(zip(distinct.tolist(), nodes[first].tolist(), strict=True))
            counts.update(dict(zip(distinct.tolist(), np.bincount(key_of).tolist(), strict=True)))
            sums = np.bincount(key_of, graph.retained[nodes]).astype(np.int64)
            sizes.update(dict(zip(distinct.tolist(), sums.tolist(), strict=True)))
        largest = sizes.most_common(_ROWS_A_LEVEL if depth < _LEVELS else 0)
        kept = [key for key, amount in largest if amount > total * _LEAST_SHARE]
        rows = [_row(tree, key & 0xFFFFFFFF, counts.pop(key), sizes.pop(key)) for key in kept]
        for key, row in zip(kept, rows, strict=True):
            level[(key >> 32) - 1]["children"].append(row)
            listed.append((row, examples[key]))
        for row, count, amount in zip(level, _by_row(counts, level), _by_row(sizes, level), strict=True):
            add_left_out(row, count, amount)
        if not kept:
            break
        level, row_of = rows, _next_rows(tree, row_of, np.array(kept), total)
    tell_types_apart(graph, listed)
    return top


def _by_row(amounts: Counter[int], level: list[dict[str, Any]]) -> list[int]:
    sums = [0] * len(level)
    for key, amount in amounts.items():
        sums[(key >> 32) - 1] += amount
    return sums


def _children(tree: Ownership, row_of: NDArray[np.uint8], batch: slice, total: int) -> tuple[Any, Any]:
    """The batch's nodes just below the level, and a key for each: the row above, and node or type."""
    graph = tree.graph
    above = row_of[graph.dominator[batch]]
    nodes = np.flatnonzero((above > 0) & (graph.flags[batch] & ObjectFlag.OWN == 0)) + batch.start
    nodes = nodes[nodes > 0]
    is_alone = graph.retained[nodes] >= total * _SHARE_ALONE
    which = np.where(is_alone, nodes | _ALONE, tree.graph.same_type[graph.type[nodes]])
    return nodes, above[nodes - batch.start].astype(np.int64) << 32 | which


def _next_rows(
    tree: Ownership, row_of: NDArray[np.uint8], kept: NDArray[Any], total: int
) -> NDArray[np.uint8]:
    order = np.argsort(kept)
    below = np.zeros_like(row_of)
    for batch in tree.graph.batches():
        nodes, keys = _children(tree, row_of, batch, total)
        place = order[np.minimum(kept[order].searchsorted(keys), len(kept) - 1)]
        below[nodes] = np.where(kept[place] == keys, place + 1, 0)
    return below


def _row(tree: Ownership, which: int, count: int, amount: int) -> dict[str, Any]:
    graph = tree.graph
    if which & _ALONE:
        node = which ^ _ALONE
        edge = tree.parent_edge[node]
        is_direct = edge >= 0 and graph.edge_source(edge) == graph.dominator[node]
        name = step_text(tree, node) if is_direct else object_text(graph, node)
        kind = graph.types[graph.type[node]].name
    else:
        kind = graph.types[which].name
        name = f"{count:,} {kind}"
    return {"name": name, "type": kind, "count": count, "retained_bytes": amount, "children": []}

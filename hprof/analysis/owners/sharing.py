"""Finds who else holds a part of the heap, for then removing the first owner would free nothing."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.native.owners import Shares
from hprof.analysis.graph.labels import edge_text, type_name
from hprof.analysis.graph.ranges import for_batches
from hprof.analysis.owners.owner_sets import OwnerSet
from hprof.analysis.owners.ownership import Ownership, split_step
from hprof.analysis.owners.path_text import folded, path_text, shown_steps
from hprof.dumpfile.schema import EdgeKind
from hprof.native import _graph

_LEAST_SHARE = 0.3
_STEPS_FROM_MANAGER = 2  # `._mgr → .blocks → [0]`
_NATIVE = -1  # in place of an edge, for pointers to the same native blocks


def other_holders(
    tree: Ownership, part_of_group: NDArray[np.int32], part_bytes: list[int]
) -> dict[int, list[tuple[OwnerSet, int]]]:
    """For each part, the owners outside it that hold much of it, most first, each with an edge into it.

    A group whose part is -1 is in none.
    """
    sources, targets, hits, edges = _crossings(tree, part_of_group)
    held = tree.bytes[targets] * np.minimum(hits / np.maximum(tree.count[targets], 1), 1)
    if tree.blocks.shares is not None:
        holders, owners, shared = _native_crossings(tree, tree.blocks.shares, part_of_group)
        sources, targets = np.append(sources, holders), np.append(targets, owners)
        held, edges = np.append(held, shared), np.append(edges, np.full(len(holders), _NATIVE))
    held_parts = part_of_group[targets]
    held = np.minimum(held, np.array(part_bytes)[held_parts])
    # Groups with the same step under the same step are one holder, as they would be one OwnerSet.
    keys = np.stack([held_parts.astype(np.uint64), tree.step[sources], tree.step[tree.parent[sources]]], 1)
    keys, holder_of = np.unique(keys, axis=0, return_inverse=True)
    holder_of = holder_of.ravel()
    sums = np.bincount(holder_of, held, len(keys))
    large = np.flatnonzero(sums >= _LEAST_SHARE * np.array(part_bytes)[keys[:, 0].astype(np.intp)])
    found = defaultdict(list)
    for holder in large[np.argsort(-sums[large], kind="stable")][:100]:
        rows = np.flatnonzero(holder_of == holder)
        edge = int(edges[rows[held[rows].argmax()]])
        found[int(keys[holder, 0])].append((OwnerSet.to(tree, np.unique(sources[rows])), edge))
    return found


def other_paths(holder: OwnerSet, others: Sequence[tuple[OwnerSet, int]]) -> list[list[str]]:
    """A path through each of the other holders that is independent of the first."""
    graph = holder.tree.graph
    near = [owners.largest for owners in holder.from_root()[-3:] if owners.parent and owners.parent.largest]
    paths: dict[tuple[int, ...], list[str]] = {}
    for owners, edge in others:
        from_root = owners.from_root()
        container = tuple(each.largest for each in takewhile(lambda each: each.count == 1, from_root))
        if edge == _NATIVE:
            paths.setdefault(container, folded(path_text(shown_steps(from_root))))
            continue
        if graph.edge_kind[edge] & EdgeKind.MASK == EdgeKind.LOCAL and not graph.edge_name[edge]:
            continue  # an operand of the instruction under way
        if 0 <= holder.tree.parent_edge[graph.edge_target[edge]] < graph.first_edge[1]:
            continue  # a root needs no other holder
        # One object may reach its own parts in two ways, as a function does its cells.
        if holder.tree.count[holder.tree.group[graph.edge_target[edge]]] == owners.count == 1 and any(
            each.largest in near for each in from_root[-3:]
        ):
            continue
        what = type_name(graph, graph.edge_target[edge])
        label = edge_text(graph, edge, alone=False)
        path = [*path_text(shown_steps(from_root)), f"{label} ({what})" if label else what]
        paths.setdefault(container, folded(path))
    return list(paths.values())


def is_long_way(tree: Ownership, edges: NDArray[Any]) -> NDArray[np.bool_]:
    """For each edge, whether it is pandas' own way to what a DataFrame's shortcut owns: no other holder."""
    graph = tree.graph
    owning = tree.parent_edge[graph.edge_target[edges]]
    found: NDArray[np.bool_] = (owning >= 0) & (graph.edge_kind[owning] == EdgeKind.SHORTCUT)
    groups = tree.group[graph.edge_source(edges[found])]
    is_inside = np.zeros(len(groups), np.bool_)
    for _ in range(_STEPS_FROM_MANAGER):
        groups = tree.parent[groups]
        steps, step_of = np.unique(tree.step[groups], return_inverse=True)
        names = (graph.text(split_step(step)[1]) for step in steps.tolist())
        is_inside |= np.array([name == "_mgr" for name in names], np.bool_)[step_of]
    found[found] = is_inside
    return found


def _native_crossings(
    tree: Ownership, shares: Shares, part_of_group: NDArray[np.int32]
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]]:
    """The groups that lead to native blocks in another part, the groups that own those, and the bytes."""
    source, target = tree.group[shares.holder], tree.group[shares.owner]
    crosses = (part_of_group[target] >= 0) & (part_of_group[source] != part_of_group[target])
    rows = np.flatnonzero(crosses & (tree.reach[shares.holder] == tree.reach[shares.owner]))
    # Many pointers to one block hold no more than one does.
    rows = rows[np.unique(source[rows].astype(np.int64) << 32 | shares.block[rows], return_index=True)[1]]
    return source[rows], target[rows], shares.bytes[rows]


def _crossings(tree: Ownership, part_of_group: NDArray[np.int32]) -> tuple[NDArray[np.int64], ...]:
    """The pairs of groups that edges into a part join, how many edges each pair has, and one of them."""
    graph = tree.graph
    places = graph.first_edge, tree.parent_edge, tree.group, part_of_group.astype(np.int32)

    def crossings_in(batch: slice) -> NDArray[np.int64]:
        stretch = (
            batch.start,
            graph.edge_source(batch.start),
            graph.edge_target[batch],
            graph.edge_kind[batch],
        )
        edges = np.empty(batch.stop - batch.start, np.int32)
        found = _graph.crossings(stretch, *places, edges)
        edges = edges[:found]
        edges = edges[~is_long_way(tree, edges)]
        source, target = graph.edge_source(edges), graph.edge_target[edges]
        crosses = (tree.reach[source] == tree.reach[target]) & (source > 0)
        # Many edges to one object hold no more than one does.
        pairs = tree.group[source[crosses]].astype(np.int64) << 32
        pairs, first = np.unique(pairs | target[crosses], return_index=True)
        pairs = pairs >> 32 << 32 | tree.group[pairs & 0xFFFFFFFF]
        pairs, example, hits = np.unique(pairs, return_index=True, return_counts=True)
        return np.stack([pairs, hits, edges[crosses][first[example]]])

    parts = [np.empty((3, 0), np.int64), *for_batches(graph.edge_count, crossings_in)]
    pairs, hits, edges = np.concatenate(parts, axis=1)
    pairs, example, pair_of = np.unique(pairs, return_index=True, return_inverse=True)
    return pairs >> 32, pairs & 0xFFFFFFFF, np.bincount(pair_of, hits).astype(np.int64), edges[example]

"""The object graph as plain arrays: what exporters and notebooks get from `Dump.object_graph()`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.blocks import Blocks
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.graph.graph import Graph, Reach
from hprof.analysis.graph.ranges import batches
from hprof.analysis.graph.row_index import RowIndex
from hprof.analysis.queries.tables import read_only
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Frame
from hprof.dumpfile.schema import EdgeKind, ObjectFlag


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ObjectGraph:
    """Read-only NumPy columns, each of an integer type that may be narrow: widen before doing arithmetic.

    Node 0 is no object: its edges are the named roots. The edges of a node run from `first_edge[node]` up
    to `first_edge[node + 1]`. Every node is reached from node 0, `unrooted` or `garbage` over the edges
    that retain, and `retained` follows from those.
    """

    # For each node
    address: NDArray[Any]
    type: NDArray[Any]  # indexes `types`; hprof's own objects are "(hprof)", of size 0
    name: NDArray[Any]  # indexes `texts`
    size: NDArray[Any]
    retained: NDArray[Any]
    allocation_id: NDArray[Any]  # 0 unless the object itself was sampled or tracked
    stack: NDArray[Any]  # indexes `stacks`: where it, or else its largest buffer, was allocated
    first_edge: NDArray[Any]  # with one more at the end

    # For each edge
    edge_target: NDArray[Any]
    edge_kind: NDArray[Any]  # 0 to 11, as in the dump format
    edge_name: NDArray[Any]  # indexes `texts`; for an item of a sequence (kind 6), its position
    edge_retains: NDArray[np.bool_]  # false if weak, or from an unrooted or dead object to a livelier one

    unrooted: NDArray[Any]  # nodes that something outside the graph keeps alive
    garbage: NDArray[Any]  # nodes that lead to all the rest
    types: Sequence[str]
    texts: Sequence[str]  # the first is empty
    stacks: Sequence[tuple[Frame, ...]]  # the first is empty; innermost frame first


def object_graph(contents: Contents, graph: Graph, blocks: Blocks, profile: Profile) -> ObjectGraph:
    """Only samples that pass the profile's filter give objects a stack."""
    names = contents.table("names")
    name_rows = RowIndex(names["id"])
    edge_kind = graph.edge_kind & EdgeKind.MASK
    allocation_id, stack, stacks = _allocations(contents, graph, blocks, profile)
    entry_reach = graph.reach[graph.entries]
    types = [each.name if each.is_builtin else f"{each.module}.{each.name}" for each in graph.types]
    node_type = graph.type.astype(np.min_scalar_type(len(types)))
    node_type[graph.flags & ObjectFlag.OWN != 0] = len(types)
    columns = {
        "address": graph.address[:],
        "type": node_type,
        "retained": graph.retained,
        "size": graph.size[:],
        "name": _text_indexes(graph.name[:], name_rows, names.rows),
        "allocation_id": allocation_id,
        "stack": stack,
        "first_edge": graph.first_edge,
        "edge_target": graph.edge_target,
        "edge_kind": edge_kind,
        "edge_name": _text_indexes(graph.edge_name, name_rows, names.rows, edge_kind == EdgeKind.ITEM),
        "edge_retains": _retaining(graph, edge_kind),
        "unrooted": graph.entries[entry_reach == Reach.UNROOTED],
        "garbage": graph.entries[entry_reach == Reach.GARBAGE],
    }
    return ObjectGraph(
        **{name: read_only(values) for name, values in columns.items()},
        types=[*types, "(hprof)"],
        texts=["", *names["text"]],
        stacks=stacks,
    )


def _text_indexes(
    names: NDArray[Any], rows: RowIndex, count: int, keep: NDArray[np.bool_] | None = None
) -> NDArray[Any]:
    indexes = np.zeros(len(names), np.promote_types(names.dtype, np.min_scalar_type(count)))
    for batch in batches(len(names)):
        indexes[batch] = (rows.find(names[batch]) + 1) * (names[batch] != 0)
        if keep is not None:
            np.copyto(indexes[batch], names[batch], where=keep[batch])
    return indexes


def _retaining(graph: Graph, edge_kind: NDArray[Any]) -> NDArray[np.bool_]:
    retains: NDArray[np.bool_] = edge_kind != EdgeKind.WEAK
    source_reach = np.repeat(graph.reach, np.diff(graph.first_edge))
    for batch in batches(graph.edge_count):
        retains[batch] &= graph.reach[graph.edge_target[batch]] == source_reach[batch]
    return retains


def _allocations(
    contents: Contents, graph: Graph, blocks: Blocks, profile: Profile
) -> tuple[NDArray[Any], NDArray[Any], list[tuple[Frame, ...]]]:
    samples, rows = contents.table("samples"), np.flatnonzero(blocks.owner)
    nodes, is_own = blocks.owner[rows], blocks.is_object[rows]

    allocation_id = np.zeros(graph.node_count, np.min_scalar_type(samples["id"].max(initial=0)))
    allocation_id[nodes[is_own]] = samples["id"][rows[is_own]]

    passing = np.zeros(samples.rows, np.bool_)
    passing[profile.sample_rows()] = True
    order = np.lexsort((-samples["size"][rows], ~is_own))
    order = order[passing[rows[order]]]
    chosen_nodes, first = np.unique(nodes[order], return_index=True)
    stack_ids, positions = np.unique(samples["stack"][rows[order[first]]], return_inverse=True)
    stack = np.zeros(graph.node_count, np.min_scalar_type(len(stack_ids)))
    stack[chosen_nodes] = positions + 1
    return allocation_id, stack, [(), *map(profile.stack, stack_ids)]

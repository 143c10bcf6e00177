"""Answers why objects are alive, by sorting them by the path that keeps them so."""

from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.allocations.blocks import Rows
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.graph.examples import Examples
from hprof.analysis.graph.labels import contents_text, edge_text
from hprof.analysis.graph.row_index import RowIndex
from hprof.analysis.owners.cycles.text import cut_places
from hprof.analysis.owners.owner_sets import OwnerSet
from hprof.analysis.owners.ownership import Ownership
from hprof.analysis.owners.path_text import folded, path_text, path_to, ring_from, shown_steps, with_ring
from hprof.analysis.owners.sharing import is_long_way, other_holders, other_paths
from hprof.analysis.queries.objects import node_at
from hprof.analysis.queries.type_names import nodes_of_type
from hprof.dumpfile.schema import ObjectFlag

_MOST_HOLDINGS = 50
_MOST_OTHER_PATHS = 8
_MOST_REFERRERS = 1000


class Holding(NamedTuple):
    """`objects` objects such as `node`, which hold `bytes`, and the samples in those bytes."""

    node: int
    objects: int
    bytes: int
    path: list[str]
    other_paths: list[list[str]]
    rows: Rows
    cut: str  # where to cut the hidden cycle that holds them
    examples: list[str]


def find_holdings(analysis: FileAnalysis, what: str | int | None, profile: Profile) -> list[Holding]:
    """`what` is a type's name, an object's id, or None for every object with a sample in `profile`."""
    tree, passing = analysis.tree, profile.sample_rows()
    if what is None:
        return _of_samples(tree, passing)
    if isinstance(what, SupportsIndex):
        return [_of_node(tree, node_at(analysis, int(what)))]
    if not len(nodes := nodes_of_type(analysis, what)):
        return []
    if profile.is_filtered:
        return _of_samples(tree, passing[np.isin(tree.blocks.owner[passing], nodes)])
    return _of_nodes(tree, nodes)


def _of_node(tree: Ownership, node: int) -> Holding:
    """The other paths are through each further referrer that the object does not itself keep alive."""
    graph, path = tree.graph, path_to(tree, node)
    others: list[list[str]] = []
    for edge, referrer in tree.referrers(node, _MOST_REFERRERS):
        if graph.is_weak(edge) or tree.reach[referrer] != tree.reach[node] or tree.is_below(referrer, node):
            continue
        if is_long_way(tree, np.array([edge]))[0]:
            continue
        name, what = edge_text(graph, edge), contents_text(graph, edge, node)
        other = folded([*path_to(tree, referrer), f"{name} ({what})" if name else what])
        if other not in (path, *others):
            others.append(other)
        if len(others) == _MOST_OTHER_PATHS:
            break
    group = tree.group[node : node + 1]
    is_alone = tree.count[group[0]] == 1
    owners = tree.blocks.owner
    inside = tree.subtrees(group)[tree.group[owners]] & (owners > 0) if is_alone else owners == node
    path = with_ring(path, ring_from(tree, _entry_above(tree, node)))
    examples = Examples(graph, tree.parent_edge).of(np.array([node]))
    rows = np.flatnonzero(inside)
    return Holding(node, 1, int(graph.retained[node]), path, others, rows, _cut(tree, node), examples)


def _of_nodes(tree: Ownership, nodes: NDArray[np.intp]) -> list[Holding]:
    """Each holding's bytes include all that its objects own."""
    graph, groups = tree.graph, tree.group.take(nodes).astype(np.intp)
    counts = np.bincount(groups, minlength=len(tree))
    # Namespace dicts are in the groups of their objects, and own no more than themselves.
    types = graph.same_type[np.flatnonzero(np.bincount(graph.type.take(nodes)))]
    is_whole = (counts > 0) & np.isin(graph.same_type[graph.type[tree.first]], types)
    is_part = ~is_whole.take(groups)
    sizes = np.bincount(groups[is_part], graph.size[nodes[is_part]], len(tree))
    return _holdings(
        tree, nodes, np.where(is_whole, tree.count, counts), np.where(is_whole, tree.bytes, sizes), None
    )


def _of_samples(tree: Ownership, rows: Rows) -> list[Holding]:
    """Each holding's bytes are only those that the samples stand for."""
    blocks = tree.blocks
    rows = rows[(blocks.owner[rows] > 0) & (tree.graph.flags[blocks.owner[rows]] & ObjectFlag.OWN == 0)]
    sizes = np.bincount(tree.group[blocks.owner[rows]], blocks.bytes[rows], len(tree))
    # An object may own several sampled blocks. It counts once, by the one that was likeliest to be sampled.
    likeliest_first = rows[np.argsort(blocks.weight[rows], kind="stable")]
    nodes, first = np.unique(blocks.owner[likeliest_first], return_index=True)
    counts = np.bincount(tree.group[nodes], blocks.weight[likeliest_first[first]], len(tree))
    return _holdings(tree, nodes, counts, sizes, rows)


def _holdings(
    tree: Ownership,
    nodes: NDArray[Any],
    counts: NDArray[np.generic],
    sizes: NDArray[np.generic],
    rows: Rows | None,
) -> list[Holding]:
    blocks, groups = tree.blocks, np.flatnonzero(counts[1:]) + 1
    heads = chain_heads(tree, groups)
    if rows is None:  # the bytes of a chain's head include the rest of it
        sizes = sizes.copy()
        sizes[groups[heads != groups]] = 0
    keys, path_of = np.unique(_path_keys(tree, heads), return_inverse=True)
    totals = np.bincount(path_of, sizes[groups].astype(np.float64), len(keys))
    objects = np.bincount(path_of, counts[groups].astype(np.float64), len(keys))
    if rows is not None:  # an estimate is cut down to all that is there, but never below what was seen
        most_objects, most_bytes = _all_at(tree, groups, keys)
        own_sizes = blocks.bytes[rows] / np.maximum(blocks.weight[rows], 1)
        seen = np.bincount(tree.group[blocks.owner[rows]], own_sizes, len(tree))
        most_bytes = np.maximum(most_bytes, np.bincount(path_of, seen[groups], len(keys)))
        objects, totals = np.minimum(objects, most_objects), np.minimum(totals, most_bytes)
    largest = np.argsort(-totals, kind="stable")[:_MOST_HOLDINGS]
    chosen = [groups[path_of == path] for path in largest]
    part_of_group = np.full(len(tree), -1, np.int32)
    for part, members in enumerate(chosen):
        part_of_group[members] = part
    others = other_holders(tree, part_of_group, [int(tree.bytes[members].sum()) for members in chosen])
    examples = Examples(tree.graph, tree.parent_edge)
    nodes = nodes if tree.graph.has_values else nodes[:0]
    part_of_node = part_of_group[tree.group[nodes]]
    holdings = []
    for part, members in enumerate(chosen):
        loops = members[tree.looped[members] > 0]
        owners = OwnerSet.to(tree, loops if len(loops) else members)
        if rows is None:
            inside = np.flatnonzero(tree.subtrees(members)[tree.group[blocks.owner]] & (blocks.owner > 0))
        else:
            inside = rows[part_of_group[tree.group[blocks.owner[rows]]] == part]
        path = folded(path_text(shown_steps(owners.from_root())))
        holdings.append(
            Holding(
                owners.node,
                round(objects[largest[part]]),
                round(totals[largest[part]]),
                with_ring(path, ring_from(tree, _entry_above(tree, owners.node))),
                other_paths(owners, others.get(part, []))[:3],
                inside,
                _cut(tree, owners.node),
                examples.of(nodes[part_of_node == part]),
            )
        )
    return holdings


def _path_keys(tree: Ownership, heads: NDArray[np.intp]) -> NDArray[Any]:
    keys: NDArray[Any] = tree.path_keys(heads) + tree.reach[tree.first[heads]]
    return keys


def _all_at(tree: Ownership, groups: NDArray[np.intp], keys: NDArray[Any]) -> list[NDArray[Any]]:
    """The objects and the bytes at each of these paths of the groups, whether they were sampled or not."""
    alike = np.flatnonzero(np.isin(tree.step[1:], tree.step[groups])) + 1
    path_of = RowIndex(keys).find(_path_keys(tree, chain_heads(tree, alike)))
    return [np.bincount(path_of + 1, each[alike], len(keys) + 1)[1:] for each in (tree.count, tree.bytes)]


def _cut(tree: Ownership, node: int) -> str:
    cycle = tree.cycles.get(int(tree.reach[node]))
    return cut_places(tree.graph, cycle) if cycle else ""


def _entry_above(tree: Ownership, node: int) -> int:
    edges = tree.graph.path(node, tree.parent_edge)
    return int(tree.graph.edge_source(edges[0])) if len(edges) else node


def chain_heads(tree: Ownership, groups: NDArray[np.intp]) -> NDArray[np.intp]:
    """The first links of a chain have groups of their own. For the rest of it, the first of those."""
    heads, above = groups.copy(), groups * (tree.looped[groups] > 0)
    while above.any():
        above = tree.parent[above].astype(np.intp)
        is_link = (above > 0) & (tree.step[above] == tree.step[groups])
        heads[is_link] = above[is_link]
    return heads

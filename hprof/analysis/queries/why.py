"""Sorts chosen objects by the path that keeps them alive."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.blocks import Rows
from hprof.analysis.owners.owner_sets import OwnerSet
from hprof.analysis.owners.ownership import Ownership
from hprof.analysis.owners.path_text import folded, path_text, shown_steps
from hprof.analysis.owners.sharing import other_holders, other_paths
from hprof.dumpfile.schema import ObjectFlag

_MOST = 50


class Holding(NamedTuple):
    """`objects` objects such as `node`, which hold `bytes`, and the samples in those bytes."""

    node: int
    objects: int
    bytes: int
    path: list[str]
    other_paths: list[list[str]]
    rows: Rows


def of_nodes(tree: Ownership, nodes: NDArray[np.intp]) -> list[Holding]:
    """Each holding's bytes include all that its objects own."""
    graph = tree.graph
    counts = np.bincount(tree.group[nodes], minlength=len(tree))
    sizes = np.bincount(tree.group[nodes], graph.size[nodes], len(tree))
    # Namespace dicts are in the groups of their objects, and own no more than themselves.
    is_whole = (counts > 0) & np.isin(
        tree.same_type[graph.type[tree.first]], tree.same_type[graph.type[nodes]]
    )
    return _holdings(
        tree, np.where(is_whole, tree.count, counts), np.where(is_whole, tree.bytes, sizes), None
    )


def of_samples(tree: Ownership, rows: Rows) -> list[Holding]:
    """Each holding's bytes are only those that the samples stand for."""
    blocks = tree.blocks
    rows = rows[(blocks.owner[rows] > 0) & (tree.graph.flags[blocks.owner[rows]] & ObjectFlag.OWN == 0)]
    groups = tree.group[blocks.owner[rows]]
    counts, sizes = (np.bincount(groups, each[rows], len(tree)) for each in (blocks.weight, blocks.bytes))
    return _holdings(tree, counts, sizes, rows)


def _holdings(
    tree: Ownership, counts: NDArray[np.generic], sizes: NDArray[np.generic], rows: Rows | None
) -> list[Holding]:
    groups = np.flatnonzero(counts[1:]) + 1
    heads = _chain_heads(tree, groups)
    if rows is None:  # the bytes of a chain's head include the rest of it
        sizes = sizes.copy()
        sizes[groups[heads != groups]] = 0
    keys, path_of = np.unique(tree.path_keys(heads), return_inverse=True)
    totals = np.bincount(path_of, sizes[groups].astype(np.float64), len(keys))
    chosen = [groups[path_of == path] for path in np.argsort(-totals, kind="stable")[:_MOST]]
    part_of_group = np.full(len(tree), -1, np.int32)
    for part, members in enumerate(chosen):
        part_of_group[members] = part
    others = other_holders(tree, part_of_group, [int(tree.bytes[members].sum()) for members in chosen])
    blocks = tree.blocks
    holdings = []
    for part, members in enumerate(chosen):
        loops = members[tree.looped[members] > 0]
        owners = OwnerSet.to(tree, loops if len(loops) else members)
        if rows is None:
            inside = np.flatnonzero(tree.subtrees(members)[tree.group[blocks.owner]] & (blocks.owner > 0))
        else:
            inside = rows[part_of_group[tree.group[blocks.owner[rows]]] == part]
        holdings.append(
            Holding(
                owners.node,
                round(counts[members].sum(dtype=np.float64)),
                round(sizes[members].sum(dtype=np.float64)),
                folded(path_text(shown_steps(owners.from_root()))),
                other_paths(owners, others.get(part, []))[:3],
                inside,
            )
        )
    return holdings


def _chain_heads(tree: Ownership, groups: NDArray[np.intp]) -> NDArray[np.intp]:
    """The first links of a chain have groups of their own. For the rest of it, the first of those."""
    heads, above = groups.copy(), groups * (tree.looped[groups] > 0)
    while above.any():
        above = tree.parent[above].astype(np.intp)
        is_link = (above > 0) & (tree.step[above] == tree.step[groups])
        heads[is_link] = above[is_link]
    return heads

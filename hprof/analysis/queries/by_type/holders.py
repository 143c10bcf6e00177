"""For many types at once, the paths that hold most of their objects, and the sites that made them.

`why.py` tells more of one type, at the cost of a pass over every reference.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.owners.owner_sets import OwnerSet
from hprof.analysis.owners.ownership import Ownership
from hprof.analysis.owners.path_text import folded, path_text, shown_steps
from hprof.analysis.queries.by_type import thresholds
from hprof.analysis.queries.why import chain_heads
from hprof.dumpfile.model import Site


class TypeHolder(NamedTuple):
    """The `objects` of a type at one path. `bytes` has what they own too."""

    kind: str
    path: list[str]
    objects: int
    bytes: int


class TypeHolders(NamedTuple):
    holders: list[TypeHolder]
    other_paths: int
    sites: list[Site]


def type_holders(
    tree: Ownership, types: Sequence[tuple[str, str]], rows: NDArray[np.intp]
) -> Iterator[TypeHolders]:
    """Each type is a name and a module. Only these `rows` of the samples make up its sites."""
    graph, blocks = tree.graph, tree.blocks
    number_of = {each[:2]: graph.same_type[row] for row, each in enumerate(graph.types)}
    type_of_group, keys = graph.same_type[graph.type[tree.first]], _path_keys(tree)
    type_of_row = graph.same_type[graph.type[blocks.owner[rows]]]
    for number in map(number_of.__getitem__, types):
        groups = np.flatnonzero(type_of_group[1:] == number) + 1
        heads = chain_heads(tree, groups)
        path_of = np.unique(keys[heads], return_inverse=True)[1]
        sums = np.bincount(path_of, tree.bytes[groups] * (heads == groups))  # a chain's head has the rest
        largest = np.argsort(-sums, kind="stable")[: thresholds.MOST_HOLDERS_OF_A_TYPE]
        largest = largest[sums[largest] >= sums.max(initial=0) * thresholds.LEAST_HOLDER_SHARE]
        holders = [_holder(tree, groups[path_of == path], int(sums[path])) for path in largest]
        yield TypeHolders(holders, len(sums) - len(holders), blocks.sites(rows[type_of_row == number]))


def _holder(tree: Ownership, groups: NDArray[np.intp], amount: int) -> TypeHolder:
    loops = groups[tree.looped[groups] > 0]
    owners = OwnerSet.to(tree, loops if len(loops) else groups)
    path = folded(path_text(shown_steps(owners.from_root())))
    return TypeHolder(tree.kind(owners.node), path, int(tree.count[groups].sum()), amount)


def _path_keys(tree: Ownership) -> NDArray[np.uint64]:
    """A hash of each group's steps from the root. Each round doubles how many steps it has taken in."""
    keys: NDArray[np.uint64] = (tree.step ^ tree.step >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    keys ^= keys >> np.uint64(32)
    keys[0] = 0
    above, factor = tree.parent, 0x9E3779B97F4A7C15
    while above.any():
        keys, above, factor = keys + keys[above] * np.uint64(factor), above[above], factor**2 % 2**64
    return keys

"""Decides which piles are one leak."""

from collections import defaultdict
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.owners.accumulation import Pile
from hprof.analysis.owners.holder_path import describe
from hprof.analysis.owners.owner_sets import FEW
from hprof.analysis.owners.ownership import Ownership
from hprof.analysis.owners.sharing import other_holders
from hprof.analysis.suspects.search import Piles


def families_of(tree: Ownership, piles: Piles) -> tuple[list[list[Pile]], NDArray[np.int32]]:
    """The families, each with its largest pile first; and each group's family, or -1."""
    pile_of_block = tree.of_blocks(piles.of_group)
    alike: dict[object, list[int]] = defaultdict(list)
    spans: dict[int, NDArray[np.float64]] = {}
    for number, pile in enumerate(piles.found):
        reach, rows = tree.reach[pile.holder.node], np.flatnonzero(pile_of_block == number)
        sites = tree.blocks.sites(rows)
        link = next((branch for branch in pile.line() if branch.is_chain), None)
        if (told := describe(pile)).is_whole:
            alike["parts of", told.holder.node].append(number)
        elif sites and sites[0].stack and sites[0].live_bytes > pile.bytes * 0.3:
            alike[reach, sites[0].stack].append(number)
            if len(rows) > FEW and not link:
                spans[number] = np.quantile(tree.blocks.time_ns[rows], [0.02, 0.98])
        elif link:  # a chain is found from both its ends
            alike[reach, link.type].append(number)

    # One line may fill a table and later a cache. Those are two stories, unless they share objects.
    pairs = [pair for same in alike.values() for pair in combinations(same, 2)]
    in_turn = {
        (a, b)
        for a, b in pairs
        if a in spans and b in spans and (spans[a][1] < spans[b][0] or spans[b][1] < spans[a][0])
    }
    if in_turn:
        in_turn -= _sharing_pairs(tree, piles)
    label = np.arange(len(piles.found))
    for a, b in pairs:
        if (a, b) not in in_turn:
            label[label == label[b]] = label[a]
    _, family_of = np.unique(label, return_inverse=True)
    families: list[list[Pile]] = [[] for _ in range(family_of.max() + 1)]
    for pile, family in sorted(zip(piles.found, family_of, strict=True), key=lambda each: -each[0].bytes):
        families[family].append(pile)
    return families, np.append(family_of, -1).astype(np.int32)[piles.of_group]


def _sharing_pairs(tree: Ownership, piles: Piles) -> set[tuple[int, int]]:
    holders = other_holders(tree, piles.of_group, [pile.bytes for pile in piles.found])
    pairs = {(held, int(piles.of_group[branch.largest])) for held in holders for branch, _ in holders[held]}
    return pairs | {(b, a) for a, b in pairs}

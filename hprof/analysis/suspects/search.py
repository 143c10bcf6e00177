"""Finds the places in the ownership tree where memory piles up."""

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.graph import Reach
from hprof.analysis.graph.trees import outermost, subtree_sums
from hprof.analysis.owners.accumulation import Pile, is_link
from hprof.analysis.owners.owner_sets import Branch
from hprof.analysis.owners.ownership import ENTRY, HIDDEN_CYCLE, Ownership
from hprof.dumpfile.schema import EdgeKind

_MAX_SCATTERED = 8
_NAMED_KINDS = range(EdgeKind.INTERNAL, EdgeKind.CELL + 1)


class Piles:
    """`found` are the piles of at least `least` bytes, and `of_group` each group's index there, or -1."""

    def __init__(self, tree: Ownership, least: int) -> None:
        self._tree, self._least = tree, least
        self.found: list[Pile] = []
        self.of_group = np.full(len(tree), -1, np.int32)
        root = Branch.root(tree)
        tops = tree.children(root.groups)
        reach = tree.reach[tree.first[tops]]
        for child in root.children(least):
            if tree.reach[child.node] in (Reach.ROOTED, Reach.UNROOTED):
                self._explore_top(child)
        for kind in (Reach.GARBAGE, HIDDEN_CYCLE):
            self._add_all(root, tops[reach == kind])
        self._find_scattered()

    def _explore_top(self, top: Branch) -> None:
        if top.kind == ENTRY and top.is_crowd():
            self._add(Pile(top, top.bytes))
        else:
            for individual in top.individuals(self._least):
                self._explore(individual)

    def _explore(self, branch: Branch) -> int:
        """Go down through individuals. Whoever holds a crowd, or is large itself, holds a pile.

        Returns the bytes that went into piles. The recursion is as deep as the tree: at most 200.
        """
        piled, taken = 0, []
        for child in branch.children(self._least):
            if not child.is_crowd() and not is_link(child):
                found = sum(map(self._explore, child.individuals(self._least)))
                piled += found
                if found > child.bytes / 2:
                    taken.append(child)
        if branch.bytes - piled < self._least:
            return piled
        self._add(Pile(branch, branch.bytes - piled, taken=taken))
        return branch.bytes

    def _add(self, pile: Pile, groups: NDArray[np.intp] | None = None) -> None:
        below = self._tree.subtrees(pile.holder.groups if groups is None else groups)
        self.of_group[below & (self.of_group < 0)] = len(self.found)
        self.found.append(pile)

    def _add_all(self, root: Branch, tops: NDArray[np.intp]) -> None:
        """One pile of all these entries, told by the type that holds the most."""
        tree = self._tree
        if (total := int(tree.bytes[tops].sum())) >= self._least:
            largest = tops[tree.bytes[tops].argmax()]
            self._add(Pile(Branch(tree, tops[tree.step[tops] == tree.step[largest]], root), total), tops)

    def _find_scattered(self) -> None:
        """Many small holders in different places add up, if they have the same type and name."""
        tree = self._tree
        steps, step_of = np.unique(tree.step, return_inverse=True)
        is_outermost = outermost(tree.parent, step_of)
        for _ in range(_MAX_SCATTERED):
            free = is_outermost & (subtree_sums(tree.parent, self.of_group >= 0) == 0)
            sums = np.bincount(step_of[free], tree.bytes[free], len(steps))
            large = np.flatnonzero(sums >= self._least)
            named = (i for i in large[np.argsort(-sums[large])] if self._is_telling(int(steps[i])))
            if (step := next(named, None)) is None:
                return
            holder = Branch.to(tree, np.flatnonzero(free & (step_of == step)))
            self._add(Pile(holder, holder.bytes, is_scattered=True))

    def _is_telling(self, step: int) -> bool:
        """Every function has a `__code__` and every class a `__doc__`: their sums say nothing."""
        name = self._tree.graph.text(step >> 28 & 0xFFFFFFFF)
        return step >> 60 in _NAMED_KINDS and bool(name) and not name.startswith(("__", "co_"))

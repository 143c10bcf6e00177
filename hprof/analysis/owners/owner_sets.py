"""The ownership tree as a person reads it: siblings that are reached by the same step are one branch."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.labels import CONTAINER_KINDS
from hprof.analysis.owners.ownership import Ownership
from hprof.dumpfile.schema import EdgeKind

FEW = 4  # so many objects are individuals; more are a crowd


class Branch:
    """Some groups with the same step, none below another, largest first. `bytes` includes all below them."""

    def __init__(self, tree: Ownership, groups: NDArray[Any], parent: "Branch | None" = None) -> None:
        self.tree, self.parent = tree, parent
        self.groups = groups[np.argsort(-tree.bytes[groups], kind="stable")]
        self.largest = int(self.groups[0])
        self.bytes = int(tree.bytes[groups].sum())
        self.count = int(tree.count[groups].sum())
        self.looped = int(tree.looped[groups].sum())
        self.step = int(tree.step[self.largest])
        self.kind = tree.kind(self.largest)
        self.name = self.step >> 28 & 0xFFFFFFFF
        self.type = self.step & 0xFFFFFFF
        self.node = int(tree.first[self.largest])  # an example

    @classmethod
    def root(cls, tree: Ownership) -> "Branch":
        return cls(tree, np.zeros(1, np.intp))

    @classmethod
    def to(cls, tree: Ownership, groups: NDArray[Any]) -> "Branch":
        """A branch of any groups, under the path of the largest."""
        branch = below = cls(tree, groups)
        while below.largest:
            below.parent = cls(tree, tree.parent[below.largest : below.largest + 1])
            below = below.parent
        return branch

    def children(self, at_least: float = 0, most: int | None = None) -> list["Branch"]:
        """The branches below that have at least so many bytes, largest first."""
        groups, step_of, sums = self._children
        largest = np.argsort(-sums, kind="stable")[:most]
        return [Branch(self.tree, groups[step_of == i], self) for i in largest[sums[largest] >= at_least]]

    def main_line(self, at_least: float) -> list["Branch"]:
        """This branch, its largest child, that one's largest, and so on while they have so many bytes."""
        line = [self]
        while below := line[-1].children(at_least, most=1):
            line += below
        return line

    def lineage(self) -> list["Branch"]:
        """The branches from below the root down to this one."""
        line, branch = [], self
        while branch.parent is not None:
            line.append(branch)
            branch = branch.parent
        return line[::-1]

    @property
    def is_chain(self) -> bool:
        """Whether its objects lead to more of their kind, and not as nested containers do."""
        is_builtin = self.tree.graph.types[self.type].module in ("", "builtins")
        return self.looped > 0 and not (is_builtin and self.kind in CONTAINER_KINDS)

    @property
    def is_nameless(self) -> bool:
        """Whether it is reached by a reference that some C type keeps to itself."""
        return self.kind == EdgeKind.INTERNAL and not self.name

    @property
    def is_few(self) -> bool:
        """Whether a few individuals hold most of the branch."""
        return self.weighty <= FEW

    @property
    def weighty(self) -> int:
        """How many objects hold most of the branch, if they are few; else all of them."""
        top = self.groups[:FEW]
        enough = int(self.tree.bytes[top].cumsum().searchsorted(0.85 * self.bytes)) + 1
        count = int(self.tree.count[top[:enough]].sum())
        return count if enough <= len(top) and count <= FEW else self.count

    def is_crowd(self) -> bool:
        """Whether the bytes are spread over many objects, and don't narrow down to a few further on."""
        narrow, waiting = 0, [self]
        while waiting:
            branch = waiting.pop()
            if branch.is_few:
                narrow += branch.bytes
            else:
                waiting += branch.children(max(self.bytes / 10, 1))
        return narrow < self.bytes / 2

    def individuals(self, at_least: float) -> list["Branch"]:
        """A few that share a step, such as the values of a small dict, each have their own story."""
        if not self.is_few or len(self.groups) == 1:
            return [self]
        large = self.groups[self.tree.bytes[self.groups] >= at_least]
        return [Branch.to(self.tree, large[i : i + 1]) for i in range(len(large))] or [self]

    @cached_property
    def _children(self) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]:
        groups = self.tree.children(self.groups)
        steps, step_of = np.unique(self.tree.step[groups], return_inverse=True)
        return groups, step_of, np.bincount(step_of, self.tree.bytes[groups], len(steps)).astype(np.float64)

"""The ownership tree as a person reads it, with the objects that one step reaches taken together."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.labels import CONTAINER_KINDS
from hprof.analysis.owners.ownership import Ownership, split_step
from hprof.dumpfile.schema import EdgeKind

FEW = 4  # up to so many objects are looked at one by one
_MOST_OF_IT = 0.85  # the share of a set's bytes that its few largest objects must hold to stand for it
_MOST_FOLLOWED = 10  # `is_spread_out` follows only sets with at least one part in so many of the bytes


class OwnerSet:
    """The objects that one step of a path stands for, such as all the values of a dict, and what they own.

    `groups` have the same step, none is below another, and the largest is first.
    """

    def __init__(self, tree: Ownership, groups: NDArray[Any], parent: "OwnerSet | None" = None) -> None:
        self.tree, self.parent = tree, parent
        self.groups = groups[np.argsort(-tree.bytes[groups], kind="stable")]
        self.largest = int(self.groups[0])
        self.bytes = int(tree.bytes[groups].sum())
        self.count = int(tree.count[groups].sum())
        self.looped = int(tree.looped[groups].sum())
        self.step = int(tree.step[self.largest])
        self.kind, self.name, self.type = split_step(self.step)
        self.node = int(tree.first[self.largest])  # an example

    @classmethod
    def root(cls, tree: Ownership) -> "OwnerSet":
        return cls(tree, np.zeros(1, np.intp))

    @classmethod
    def to(cls, tree: Ownership, groups: NDArray[Any]) -> "OwnerSet":
        """The set of any groups, placed under the path of the largest."""
        owners = below = cls(tree, groups)
        while below.largest:
            below.parent = cls(tree, tree.parent[below.largest : below.largest + 1])
            below = below.parent
        return owners

    def children(self, at_least: float = 0, most: int | None = None) -> list["OwnerSet"]:
        """The sets below that have at least so many bytes, largest first."""
        groups, step_of, sums = self._children
        largest = np.argsort(-sums, kind="stable")[:most]
        return [OwnerSet(self.tree, groups[step_of == i], self) for i in largest[sums[largest] >= at_least]]

    def heaviest_path(self, at_least: float) -> list["OwnerSet"]:
        """This set, its largest child, that one's largest, and so on while they have so many bytes."""
        line = [self]
        while below := line[-1].children(at_least, most=1):
            line += below
        return line

    def from_root(self) -> list["OwnerSet"]:
        """The sets from below the root down to this one."""
        line, owners = [], self
        while owners.parent is not None:
            line.append(owners)
            owners = owners.parent
        return line[::-1]

    @property
    def is_chain(self) -> bool:
        """Whether its objects lead to more of their kind, and not as nested containers do."""
        is_nested = self.tree.graph.types[self.type].is_builtin and self.kind in CONTAINER_KINDS
        return self.looped > 0 and not is_nested

    @property
    def is_nameless(self) -> bool:
        """Whether it is reached by a reference that some C type keeps to itself."""
        return self.kind == EdgeKind.INTERNAL and not self.name

    @property
    def is_few(self) -> bool:
        """Whether a few objects hold most of the bytes."""
        return self.main_count <= FEW

    @property
    def main_count(self) -> int:
        """How many objects hold most of the bytes, if they are few; else all of them."""
        top = self.groups[:FEW]
        enough = int(self.tree.bytes[top].cumsum().searchsorted(_MOST_OF_IT * self.bytes)) + 1
        count = int(self.tree.count[top[:enough]].sum())
        return count if enough <= len(top) and count <= FEW else self.count

    def is_spread_out(self) -> bool:
        """Whether the bytes are spread over many objects, and don't narrow down to a few further on."""
        narrow, waiting = 0, [self]
        while waiting:
            owners = waiting.pop()
            if owners.is_few:
                narrow += owners.bytes
            else:
                waiting += owners.children(max(self.bytes / _MOST_FOLLOWED, 1))
        return narrow < self.bytes / 2

    def one_by_one(self, at_least: float) -> list["OwnerSet"]:
        """A set for each large object if they are few, as the values of a small dict are; else this set."""
        if not self.is_few or len(self.groups) == 1:
            return [self]
        large = self.groups[self.tree.bytes[self.groups] >= at_least]
        return [OwnerSet.to(self.tree, large[i : i + 1]) for i in range(len(large))] or [self]

    @cached_property
    def _children(self) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]:
        groups = self.tree.children(self.groups)
        steps, step_of = np.unique(self.tree.step[groups], return_inverse=True)
        return groups, step_of, np.bincount(step_of, self.tree.bytes[groups], len(steps)).astype(np.float64)

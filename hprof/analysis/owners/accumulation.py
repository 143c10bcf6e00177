"""An accumulation: a place in the ownership tree that holds much memory."""

from dataclasses import dataclass, field

from hprof.analysis.graph.labels import CONTAINER_KINDS
from hprof.analysis.owners.owner_sets import OwnerSet

# Shares of an accumulation's bytes: what a child needs to be looked at, and what a step needs to be shown.
_LEAST_CHILD_SHARE = 0.1
_LEAST_STEP_SHARE = 0.4
_LEAST_LINK_SHARE = 0.02  # each subtree of a linked structure has only a small part of its bytes
_MOST_LINK_PARTS = 50  # a chain is looked for only in sets with at least one part in so many of the bytes


@dataclass(eq=False)
class Accumulation:
    """What `holder` holds, apart from the accumulations further down."""

    holder: OwnerSet
    bytes: int
    is_scattered: bool = False  # the holders are in many places, and only one's path is shown
    taken: list[OwnerSet] = field(default_factory=list)  # children that are mostly other accumulations

    def way_down(self) -> list[OwnerSet]:
        """The holder, and then the way down to most of the bytes."""
        taken = {owners.largest for owners in self.taken}
        children = self.holder.children(self.bytes * _LEAST_CHILD_SHARE)
        if (child := next((each for each in children if each.largest not in taken), None)) is None:
            return [self.holder]
        least = self.bytes * (_LEAST_LINK_SHARE if is_link(child) else _LEAST_STEP_SHARE)
        return [self.holder, *child.heaviest_path(least)] if child.bytes >= least else [self.holder]


def is_link(owners: OwnerSet) -> bool:
    """Whether it is one of the first few nodes of a linked list or a tree, and so belongs with the rest."""
    if owners.kind in CONTAINER_KINDS or not owners.parent or owners.parent.type != owners.type:
        return False
    below = owners.heaviest_path(owners.bytes / _MOST_LINK_PARTS)
    return any(each.is_chain and each.type == owners.type for each in below)

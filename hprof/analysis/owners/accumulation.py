"""An accumulation: a place in the ownership tree that holds much memory."""

from dataclasses import dataclass, field

from hprof.analysis.graph.labels import CONTAINER_KINDS
from hprof.analysis.owners.owner_sets import OwnerSet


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
        children = (child for child in self.holder.children(self.bytes * 0.1) if child.largest not in taken)
        if (child := next(children, None)) is None:
            return [self.holder]
        # Each subtree of a linked structure has only a part of its bytes.
        share = 0.02 if is_link(child) else 0.4
        return (
            [self.holder, *child.heaviest_path(self.bytes * share)]
            if child.bytes >= self.bytes * share
            else [self.holder]
        )


def is_link(owners: OwnerSet) -> bool:
    """Whether it is one of the first few nodes of a linked list or a tree, and so belongs with the rest."""
    if owners.kind in CONTAINER_KINDS or not owners.parent or owners.parent.type != owners.type:
        return False
    below = owners.heaviest_path(owners.bytes / 50)
    return any(each.is_chain and each.type == owners.type for each in below)

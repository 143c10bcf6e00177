"""An accumulation: a place in the ownership tree that holds much memory."""

from dataclasses import dataclass, field

from hprof.analysis.graph.labels import CONTAINER_KINDS
from hprof.analysis.owners.owner_sets import Branch


@dataclass(eq=False)
class Pile:
    """What `holder` holds, apart from the piles further down."""

    holder: Branch
    bytes: int
    is_scattered: bool = False  # the holders are in many places, and only one's path is shown
    taken: list[Branch] = field(default_factory=list)  # children that are mostly other piles

    def line(self) -> list[Branch]:
        """The holder, and then the way down to most of the bytes."""
        taken = {branch.largest for branch in self.taken}
        children = (child for child in self.holder.children(self.bytes * 0.1) if child.largest not in taken)
        if (child := next(children, None)) is None:
            return [self.holder]
        # A tree's branches each have only a part of its bytes.
        share = 0.02 if is_link(child) else 0.4
        return (
            [self.holder, *child.main_line(self.bytes * share)]
            if child.bytes >= self.bytes * share
            else [self.holder]
        )


def is_link(branch: Branch) -> bool:
    """Whether it is one of the first few nodes of a linked list or a tree, which are part of the crowd."""
    if branch.kind in CONTAINER_KINDS or not branch.parent or branch.parent.type != branch.type:
        return False
    below = branch.main_line(branch.bytes / 50)
    return any(each.is_chain and each.type == branch.type for each in below)

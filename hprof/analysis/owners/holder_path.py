"""Tells a pile as a path, and picks the step of it that is to blame."""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np

from hprof.analysis.owners.accumulation import Pile
from hprof.analysis.owners.owner_sets import FEW, Branch
from hprof.analysis.owners.path_text import Step, folded, path_text, shown
from hprof.analysis.owners.type_counts import TypeCount
from hprof.dumpfile.schema import EdgeKind

_STEPS_ABOVE, _STEPS_BELOW = 12, 7
_WIDE = 100


class Description(NamedTuple):
    """So many `objects` like those of `holder` hold the pile. They are `path[holder_step]`."""

    holder: Branch
    objects: int
    path: list[str]
    holder_step: int
    is_whole: bool  # the holder is a library's object, and the pile a few large parts of it

    @property
    def address(self) -> int:
        return int(self.holder.tree.graph.address[self.holder.node])

    @property
    def is_chain(self) -> bool:
        return self.objects > 1 and self.holder.is_chain

    @property
    def length(self) -> int:
        """The holders' entries in all."""
        tree, groups = self.holder.tree, self.holder.groups
        lengths = tree.graph.length[tree.members(groups[:1] if self.objects == 1 else groups)]
        return int(lengths.max(initial=0) if self.objects == 1 else lengths.sum(dtype=np.uint64))


def describe(pile: Pile, made_of: Sequence[TypeCount] = ()) -> Description:
    """`made_of` counts all the links of a structure, of which a path shows one strand."""
    inside = pile.line()
    line = shown([*pile.holder.lineage(), *inside[1:]])
    start = next((i for i, step in enumerate(line) if step.branch in inside), len(line) - 1)
    at = start + _holder_among(line[start:])
    # The inner workings of a C type are told by the object that has them.
    while at > 1 and line[at].branch.is_nameless:
        at -= 1
    whole = _whole_among(line)
    at = at if whole is None else min(whole, at)
    if line[at].branch.is_chain:
        kind = pile.holder.tree.graph.types[line[at].branch.type]
        links = next(
            (each.objects for each in made_of if each[:2] == kind[:2] and kind.module != "builtins"), 0
        )
        line[at] = line[at]._replace(objects=max(links, line[at].objects))
    path = path_text(line)
    if pile.is_scattered and start:
        path[start - 1] += f" and {len(pile.holder.groups) - 1:,} others"
    above = folded(path[: at + 1], _STEPS_ABOVE)
    path = [*above, *folded(path[at + 1 :], _STEPS_BELOW)]
    return Description(line[at].branch, line[at].objects, path, len(above) - 1, whole is not None)


def _whole_among(line: Sequence[Step]) -> int | None:
    """The library's object that keeps a few large buffers in private attributes, as a data frame does."""
    if line[-1].objects > FEW:
        return None
    tree = line[0].branch.tree
    for i, (above, below) in reversed(list(enumerate(pairwise(line)))):
        module = tree.graph.types[above.branch.type].module
        if tree.origins.is_user_module(module):
            break
        is_private = below.branch.kind <= EdgeKind.SLOT and re.match(
            "_[^_]", tree.graph.text(below.branch.name)
        )
        if is_private and module not in ("", "builtins") and i and _is_public(above.branch):
            return i
    return None


def _is_public(branch: Branch) -> bool:
    name = branch.tree.graph.text(branch.name)
    return bool(name) and not name.startswith("_")


def _holder_among(line: Sequence[Step]) -> int:
    """The first, unless it holds a chain, or a fixed cast of objects that each hold far more."""
    if len(line) < 2 or line[0].objects > FEW:
        return 0
    ratios = [below.objects / above.objects for above, below in pairwise(line)]
    first = line[1].branch
    links = takewhile(lambda i: line[i].branch.type == first.type, range(1, len(line)))
    if link := next((i for i in links if line[i].branch.is_chain), 0):
        return link
    # Classes, functions and threads are more often the cast than what leaks.
    is_cast = first.tree.graph.name[first.node] != 0 and first.kind != EdgeKind.KEY and len(ratios) > 1
    widest = max(range(int(is_cast), len(ratios)), key=ratios.__getitem__)
    return widest if ratios[widest] >= max(ratios[0] * (0.5 if is_cast else 10), _WIDE) else 0

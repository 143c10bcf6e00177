"""Gives the path to an accumulation, and picks the step of it that is to blame: the holder."""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np

from hprof.analysis.owners.accumulation import Accumulation
from hprof.analysis.owners.owner_sets import FEW, OwnerSet
from hprof.analysis.owners.path_text import Step, column_step, folded, path_text, shown_steps
from hprof.analysis.owners.type_counts import TypeCount
from hprof.dumpfile.schema import EdgeKind

_STEPS_ABOVE, _STEPS_BELOW = 12, 7
# A later step is the holder if each of its objects holds at least so many, and so many times what the first
# step's do. Past classes, functions and threads, which seldom leak themselves, less is enough.
_LEAST_WIDTH = 100
_WIDER, _WIDER_IF_FIXED = 10, 0.5


class HolderPath(NamedTuple):
    """So many `objects` like those of `holder` hold the memory. They are `path[holder_step]`."""

    holder: OwnerSet
    objects: int
    path: list[str]
    holder_step: int
    is_whole: bool  # the holder is a library's object, and the memory is in a few large parts of it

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


def holder_path(accumulation: Accumulation, made_of: Sequence[TypeCount] = ()) -> HolderPath:
    """`made_of` counts all the links of a linked structure, of which a path passes only some."""
    inside = accumulation.way_down()
    line = shown_steps([*accumulation.holder.from_root(), *inside[1:]])
    start = next((i for i, step in enumerate(line) if step.owners in inside), len(line) - 1)
    at = start + _holder_among(line[start:])
    # For the inner workings of a C type, the object that has them is the holder.
    while at > 1 and (line[at].owners.is_nameless or _is_hidden_part(line[at].owners)):
        at -= 1
    whole = _whole_among(line)
    at = at if whole is None else min(whole, at)
    if line[at].owners.is_chain:
        kind = accumulation.holder.tree.graph.types[line[at].owners.type]
        links = next(
            (each.objects for each in made_of if each[:2] == kind[:2] and kind.module != "builtins"), 0
        )
        line[at] = line[at]._replace(objects=max(links, line[at].objects))
    path = path_text(line)
    path += column_step(line[-1])
    if accumulation.is_scattered and start:
        path[start - 1] += f" and {len(accumulation.holder.groups) - 1:,} others"
    above = folded(path[: at + 1], _STEPS_ABOVE)
    path = [*above, *folded(path[at + 1 :], _STEPS_BELOW)]
    return HolderPath(line[at].owners, line[at].objects, path, len(above) - 1, whole is not None)


def _is_hidden_part(owners: OwnerSet) -> bool:
    """A library's object that only its native code refers to, so that the user can't let go of it."""
    tree = owners.tree
    edge, kind = tree.parent_edge[owners.node], tree.graph.types[owners.type]
    is_found = edge >= 0 and bool(tree.graph.edge_kind[edge] & EdgeKind.FOUND)
    return is_found and not kind.is_builtin and not tree.user_code.is_user_module(kind.module)


def _whole_among(line: Sequence[Step]) -> int | None:
    """The library's object that keeps a few large buffers in private attributes, as a data frame does."""
    if line[-1].objects > FEW:
        return None
    tree = line[0].owners.tree
    for i, (above, below) in reversed(list(enumerate(pairwise(line)))):
        kind = tree.graph.types[above.owners.type]
        if tree.user_code.is_user_module(kind.module):
            break
        if tree.graph.edge_kind[tree.parent_edge[below.owners.node]] == EdgeKind.SHORTCUT:
            return i
        is_private = below.owners.kind <= EdgeKind.SLOT and re.match(
            "_[^_]", tree.graph.text(below.owners.name)
        )
        if is_private and not kind.is_builtin and i and _is_public(above.owners):
            return i
    return None


def _is_public(owners: OwnerSet) -> bool:
    name = owners.tree.graph.text(owners.name)
    return bool(name) and not name.startswith("_")


def _holder_among(line: Sequence[Step]) -> int:
    """The first, unless it holds a chain, or a fixed set of objects that each hold far more."""
    if len(line) < 2 or line[0].objects > FEW:
        return 0
    ratios = [below.objects / above.objects for above, below in pairwise(line)]
    first = line[1].owners
    links = takewhile(lambda i: line[i].owners.type == first.type, range(1, len(line)))
    if link := next((i for i in links if line[i].owners.is_chain), 0):
        return link
    # Classes, functions and threads are more often such a fixed set than what leaks.
    is_fixed = first.tree.graph.name[first.node] != 0 and first.kind != EdgeKind.KEY and len(ratios) > 1
    widest = max(range(int(is_fixed), len(ratios)), key=ratios.__getitem__)
    entries = next((step for step in line[1:] if not _is_context_node(step.owners)), line[-1])
    width = entries.objects / line[0].objects
    least = max(width * (_WIDER_IF_FIXED if is_fixed else _WIDER), _LEAST_WIDTH)
    return widest if ratios[widest] >= least else 0


def _is_context_node(owners: OwnerSet) -> bool:
    """A context keeps its variables in a tree, so its entries are some steps below it."""
    kind = owners.tree.graph.types[owners.type]
    return kind.is_builtin and kind.name.startswith("hamt_")

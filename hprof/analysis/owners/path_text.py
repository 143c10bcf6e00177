"""Paths as text: `module ingest`, `CACHE (ProfileCache)`, `._entries (dict)`, `[…] (118,204 Profile)`."""

from collections.abc import Sequence
from itertools import dropwhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.labels import (
    arrays_text,
    column_text,
    contents_text,
    edge_text,
    is_column,
    object_text,
    shortened,
    type_name,
    unnamed_edge_text,
)
from hprof.analysis.owners.cycles.text import ring_steps
from hprof.analysis.owners.owner_sets import OwnerSet
from hprof.analysis.owners.ownership import Ownership
from hprof.dumpfile.schema import EdgeKind, RootKind

LONGEST_PATH = 16
_LONGEST_PART_OF_RING = 6


class Step(NamedTuple):
    """One step of a path, and how many of its objects are meant. A `cell` before it gives it its name."""

    owners: OwnerSet
    objects: int
    cell: OwnerSet | None = None


def step_text(
    tree: Ownership,
    node: int,
    count: int = 1,
    looped: str = "",
    label: str = "",
    kind: str = "",
    among: OwnerSet | None = None,
) -> str:
    """The step to `node`, which stands for `count` objects `among` a set."""
    graph, edge = tree.graph, int(tree.parent_edge[node])
    what = (
        contents_text(graph, edge, node)
        if count == 1
        else f"{count:,} {kind or _kind(tree, node, count, among)}"
    )
    if edge < 0:
        return what
    if edge < graph.first_edge[1]:
        name = shortened(graph.text(graph.edge_name[edge]))
        if graph.root_kind[edge] == RootKind.MODULE:
            return f"module {tree.user_code.main_name if name == '__main__' else name}"
        if graph.root_kind[edge] == RootKind.THREAD:
            return (
                f"{count:,} threads"
                if count > 1
                else f"thread {name or graph.text(graph.name[node])}".strip()
            )
        holder = "the interpreter's" if graph.root_kind[edge] == RootKind.INTERPRETER else "root"
        return f"{holder} {name} ({what})" if name else f"{holder} {what}"
    if looped:
        what += f", {looped}"
    label = label or edge_text(graph, edge, count == 1)
    if count == 1 and label == graph.text(graph.name[node]):  # a class or function, under its own name
        return what
    if graph.types[graph.type[node]].name == "(frame)":
        call = f"{shortened(graph.text(graph.name[node])).replace('.<locals>', '')}()"
        return what if count > 1 and not kind else call if count == 1 else f"{count:,} calls of {call}"
    return f"{label} ({what})" if label else what


def _kind(tree: Ownership, node: int, count: int, among: OwnerSet | None) -> str:
    """What to call many objects such as `node`."""
    graph, edge = tree.graph, int(tree.parent_edge[node])
    if node not in graph.described:
        kind = contents_text(graph, edge, node)
        return f"{kind} arrays" if is_column(graph, edge) else type_name(graph, node)
    if among is None or not len(nodes := _arrays_among(among, count)):
        return type_name(graph, node)
    return f"{column_text(graph, nodes)} arrays" if is_column(graph, edge) else arrays_text(graph, nodes)


def _arrays_among(owners: OwnerSet, count: int) -> NDArray[Any]:
    """The `count` objects of a set that a step stands for: all, or its largest. None unless all are known."""
    tree, nodes = owners.tree, owners.tree.graph.described.nodes
    taken = int(tree.count[owners.groups].cumsum().searchsorted(count)) + 1
    found: NDArray[Any] = nodes[np.isin(tree.group[nodes], owners.groups[:taken])]
    return found if len(found) == count else found[:0]


def column_step(last: Step) -> list[str]:
    """A further step for a path that ends at Arrow's tables, whose columns are not objects."""
    described = last.owners.tree.graph.described
    text = last.owners.node in described and described.column(_arrays_among(last.owners, last.objects))
    return [text] if text else []


def shown_steps(line: Sequence[OwnerSet]) -> list[Step]:
    """The steps that a path's text needs. Each means no more objects than go on to the path's end.

    Cells are left out, and so are the links before a chain closes its loop.
    """
    steps: list[Step] = []
    count = 1 << 62
    for owners in reversed(line):
        count = min(count, owners.main_count)
        if owners.kind == EdgeKind.CELL and steps and not (owners.looped or steps[-1].cell):
            steps[-1] = steps[-1]._replace(cell=owners)
        else:
            steps.append(Step(owners, owners.count if owners.is_chain and count > 1 else count))
    steps.reverse()
    if (end := next((i for i, step in enumerate(steps) if step.owners.looped), None)) is None:
        return steps
    loop = steps[end]
    before = [i for i, step in enumerate(steps[:end]) if step.owners.step == loop.owners.step]
    objects = loop.objects + sum(steps[i].objects for i in before) * (loop.objects > 1)
    rest = dropwhile(lambda step: step.owners.type == loop.owners.type, steps[end + 1 :])
    return [*steps[: min(before, default=end)], loop._replace(objects=objects), *rest]


def path_text(steps: Sequence[Step]) -> list[str]:
    texts = []
    for (owners, count, cell), node in zip(steps, _examples([step.owners for step in steps]), strict=True):
        tree = owners.tree
        label = edge_text(tree.graph, int(tree.parent_edge[cell.node])) if cell else ""
        if count > 1 and not (label or owners.name):  # the example's name is not theirs
            label = unnamed_edge_text(tree.graph, edge) if (edge := int(tree.parent_edge[node])) >= 0 else ""
        kind = object_text(tree.graph, node) if count > 1 and _share_a_name(owners, node, count) else ""
        texts.append(step_text(tree, node, count, loop_word(owners) * (count > 1), label, kind, owners))
    return texts


def loop_word(owners: OwnerSet) -> str:
    return "linked" if owners.is_chain else "nested" if owners.looped else ""


def _share_a_name(owners: OwnerSet, node: int, count: int) -> bool:
    """Whether about `count` of a set's objects, such as functions, have the same name as `node`."""
    names, given = owners.tree.graph.name, owners.tree.graph.given_names
    if given.of(node):
        return given.count_like(node, owners.tree.members(owners.groups)) >= 0.8 * count
    if not names[node]:
        return False
    distinct, counts = np.unique(names[owners.tree.members(owners.groups)], return_counts=True)
    text = owners.tree.graph.text
    same = [text(name) == text(names[node]) for name in distinct.tolist()]
    return bool(counts[same].sum() >= 0.8 * count)


def path_to(tree: Ownership, node: int) -> list[str]:
    """The path to one object. A long one is told by its groups, in which chains are folded."""
    nodes = [node]
    while len(nodes) <= LONGEST_PATH and (owner := tree.owner(nodes[-1])):
        nodes.append(owner)
    if len(nodes) <= LONGEST_PATH:
        return [step_text(tree, each) for each in reversed(nodes)]
    line = shown_steps(OwnerSet.to(tree, tree.group[node : node + 1]).from_root())
    texts = path_text([step if step.owners.looped else step._replace(objects=1) for step in line])
    return folded([*texts, step_text(tree, node)] if not line or line[-1].owners.looped else texts)


def folded(path: list[str], most: int = LONGEST_PATH) -> list[str]:
    """Leave out the middle of a path that is too long to read."""
    if len(path) <= most:
        return path
    head = most // 2 - 1
    tail = most - head - 1
    return [*path[:head], f"… {len(path) - head - tail} more steps …", *path[-tail:]]


def ring_from(tree: Ownership, entry: int) -> list[str]:
    """If a path starts at a hidden cycle, the steps that go around that and come back. Else none."""
    graph, cycle = tree.graph, tree.cycles.get(int(tree.reach[entry]))
    if cycle is None or object_text(graph, cycle.ring[0].source) != object_text(graph, entry):
        return []
    return [step for part in ring_steps(graph, cycle) for step in folded(part, _LONGEST_PART_OF_RING)]


def with_ring(path: list[str], ring: list[str]) -> list[str]:
    """A path that ends on the ring is told by the ring alone."""
    labels, ring_labels = ([step.partition(" (")[0] for step in steps] for steps in (path[1:], ring))
    rest = [] if labels == ring_labels[: len(labels)] else folded(path[1:], LONGEST_PATH - len(ring) + 3)
    return [path[0], *ring, *rest] if ring else path


def _examples(line: Sequence[OwnerSet]) -> list[int]:
    """A node for each set: where possible, the owner of the next one's."""
    nodes: list[int] = []
    for owners in reversed(line):
        owner = owners.tree.owner(nodes[-1]) if nodes else 0
        is_like = owner and owners.tree.step[owners.tree.group[owner]] == owners.step and not owners.looped
        nodes.append(owner if is_like else owners.node)
    return nodes[::-1]

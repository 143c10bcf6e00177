"""Paths as text: `module ingest`, `CACHE (ProfileCache)`, `._entries (dict)`, `[…] (118,204 Profile)`."""

from collections.abc import Sequence

from hprof.analysis.branches import Branch
from hprof.analysis.graph import Graph
from hprof.analysis.ownership import Ownership
from hprof.analysis.words import shortened
from hprof.dumpfile.schema import EdgeKind, RootKind

LONGEST_PATH = 16
CONTAINER_KINDS = range(EdgeKind.ITEM, EdgeKind.MEMBER + 1)

_NAMELESS = {
    EdgeKind.ATTRIBUTE: "attribute",
    EdgeKind.GLOBAL: "global",
    EdgeKind.LOCAL: "temporary",
    EdgeKind.CELL: "closure",
    EdgeKind.ITEM: "[…]",
    EdgeKind.KEY: "key",
    EdgeKind.VALUE: "[…]",
    EdgeKind.MEMBER: "member",
    EdgeKind.TYPE: "its type",
    EdgeKind.WEAK: "weakly",
}
_NAMED = {
    EdgeKind.GLOBAL: "{}",
    EdgeKind.LOCAL: "local {}",
    EdgeKind.CELL: "closure {}",
    EdgeKind.VALUE: "[{}]",
    EdgeKind.WEAK: "weakly .{}",
}


def type_name(graph: Graph, node: int) -> str:
    name = graph.types[graph.type[node]].name
    return {"(thread)": "thread", "(frame)": "frame"}.get(name) or shortened(name.rpartition("<locals>.")[2])


def object_text(graph: Graph, node: int) -> str:
    """An object's type, and its name if it has one: `dict`, `function load`, `class Invoice`."""
    kind, name = type_name(graph, node), shortened(graph.text(graph.name[node]))
    return f"{'class' if kind == 'type' else kind} {name}" if name else kind


def edge_text(graph: Graph, edge: int, alone: bool = True) -> str:
    """Unless the edge stands `alone`, its index or key is left out, since its likes have others."""
    kind = int(graph.edge_kind[edge]) & EdgeKind.MASK
    if kind == EdgeKind.ITEM and alone:
        return f"[{graph.edge_name[edge]}]"
    name = graph.text(graph.edge_name[edge]) if alone or kind not in CONTAINER_KINDS else ""
    return _NAMED.get(kind, ".{}").format(shortened(name)) if name else _NAMELESS.get(kind, "")


def step_text(tree: Ownership, node: int, count: int = 1, looped: bool = False) -> str:
    """The step to `node`, which stands for `count` objects."""
    graph, edge = tree.graph, int(tree.parent_edge[node])
    what = object_text(graph, node) if count == 1 else f"{count:,} {type_name(graph, node)}"
    if edge < 0:
        return what
    if edge < graph.first_edge[1]:
        name = shortened(graph.text(graph.edge_name[edge]))
        if graph.root_kind[edge] == RootKind.MODULE:
            return f"module {tree.origins.main_name if name == '__main__' else name}"
        if graph.root_kind[edge] == RootKind.THREAD:
            return what if count > 1 or graph.name[node] else f"thread {name}".strip()
        holder = "interpreter" if graph.root_kind[edge] == RootKind.INTERPRETER else "root"
        return f"{holder} {name} ({what})" if name else f"{holder} ({what})"
    if looped:
        is_nested = graph.edge_kind[edge] & EdgeKind.MASK in CONTAINER_KINDS
        what = f"{what}, nested" if is_nested else f"a chain of {what}"
    label = edge_text(graph, edge, count == 1)
    if graph.types[graph.type[node]].name == "(frame)":
        return f"{shortened(graph.text(graph.name[node]))}()" if count == 1 and graph.name[node] else what
    return f"{label} ({what})" if label else what


def shown(line: Sequence[Branch]) -> list[tuple[Branch, int]]:
    """The branches of a line that its text needs, each with how many objects it stands for.

    That is no more than go on to the end of the line. The links before a chain closes its loop are left out.
    """
    steps: list[tuple[Branch, int]] = []
    count = 1 << 62
    for branch in reversed(line):
        count = min(count, 1 if branch.is_few and len(branch.groups) > branch.count / 2 > 2 else branch.count)
        steps.append((branch, count))
    steps.reverse()
    for end, (branch, _) in enumerate(steps):
        if (
            branch.looped
            and (start := next(i for i, (b, _) in enumerate(steps) if b.step == branch.step)) < end
        ):
            return [*steps[:start], *steps[end:]]
    return steps


def path_text(steps: Sequence[tuple[Branch, int]]) -> list[str]:
    return [
        step_text(branch.tree, node, count, branch.looped > 0 and count > 1)
        for (branch, count), node in zip(steps, _examples([branch for branch, _ in steps]), strict=True)
    ]


def path_to(tree: Ownership, node: int) -> list[str]:
    """The path to one object. A long one is told by its groups, in which chains are folded."""
    nodes = [node]
    while len(nodes) <= LONGEST_PATH and (owner := tree.owner(nodes[-1])):
        nodes.append(owner)
    if len(nodes) <= LONGEST_PATH:
        return [step_text(tree, each) for each in reversed(nodes)]
    line = Branch.to(tree, tree.group[node : node + 1]).lineage()
    steps = shown(line) if line else []
    texts = path_text([(branch, branch.count if branch.looped else 1) for branch, _ in steps])
    return folded([*texts, step_text(tree, node)] if not line or line[-1].looped else texts)


def folded(path: list[str], most: int = LONGEST_PATH) -> list[str]:
    """Leave out the middle of a path that is too long to read."""
    if len(path) <= most:
        return path
    head = most // 2 - 1
    tail = most - head - 1
    return [*path[:head], f"… {len(path) - head - tail} more steps …", *path[-tail:]]


def _examples(line: Sequence[Branch]) -> list[int]:
    """A node for each branch: where possible, the owner of the next one's."""
    nodes: list[int] = []
    for branch in reversed(line):
        owner = branch.tree.owner(nodes[-1]) if nodes else 0
        is_like = owner and branch.tree.step[branch.tree.group[owner]] == branch.step and not branch.looped
        nodes.append(owner if is_like else branch.node)
    return nodes[::-1]

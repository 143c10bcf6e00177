"""The largest part of the ownership tree, as plain data to browse."""

import heapq
from typing import Any

from hprof.analysis.graph.graph import Reach
from hprof.analysis.graph.labels import type_name
from hprof.analysis.owners.owner_sets import Branch
from hprof.analysis.owners.ownership import ENTRY, HIDDEN_CYCLE, Ownership
from hprof.analysis.owners.path_text import loop_word, step_text

_MOST_NODES = 1000
_MOST_CHILDREN = 25
_LEAST_SHARE = 0.0005
_NO_ROOT = {Reach.UNROOTED: "held by C code", Reach.GARBAGE: "garbage", HIDDEN_CYCLE: "uncollectable"}


def outline(tree: Ownership) -> dict[str, Any]:
    root = Branch.root(tree)
    top = {"name": "heap", "type": "", "count": 1, "retained_bytes": root.bytes, "children": []}
    waiting: list[tuple[int, int, Branch, dict[str, Any]]] = [(0, 0, root, top)]
    listed = 0
    while waiting and listed < _MOST_NODES:
        _, _, branch, row = heapq.heappop(waiting)
        for child in branch.children(max(root.bytes * _LEAST_SHARE, 1), _MOST_CHILDREN):
            listed += 1
            row["children"].append(below := _row(child))
            heapq.heappush(waiting, (-child.bytes, listed, child, below))
    return top


def branch_name(branch: Branch) -> str:
    name = step_text(branch.tree, branch.node, branch.count, loop_word(branch))
    return f"{_NO_ROOT[int(branch.tree.reach[branch.node])]}: {name}" if branch.kind == ENTRY else name


def _row(branch: Branch) -> dict[str, Any]:
    return {
        "name": branch_name(branch),
        "type": type_name(branch.tree.graph, branch.node),
        "count": branch.count,
        "retained_bytes": branch.bytes,
        "children": [],
    }

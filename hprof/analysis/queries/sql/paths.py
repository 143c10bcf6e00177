"""Every object's owner, and the path to it in a form that many share: `module shop → ORDERS → […]`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.graph import Graph
from hprof.analysis.graph.labels import edge_text, type_name
from hprof.analysis.graph.namespaces import Namespaces
from hprof.analysis.graph.trees import preorder, subtree_sums
from hprof.analysis.owners.ownership import Ownership
from hprof.analysis.owners.path_text import step_text

_LONGEST_PATH = 300  # characters: all that lies further down shares one path, so that the texts stay small
_AND_SO_ON = " → …"


def edge_sources(graph: Graph) -> NDArray[np.int32]:
    return np.repeat(np.arange(graph.node_count, dtype=np.int32), np.diff(graph.first_edge))


def owners(tree: Ownership) -> NDArray[np.int32]:
    """`Ownership.owner` for every node."""
    graph, sources, namespaces = tree.graph, edge_sources(tree.graph), Namespaces(tree.graph)
    parent, is_namespace = np.zeros(graph.node_count, np.int32), np.zeros(graph.node_count, np.bool_)
    for batch in graph.batches():
        nodes = np.flatnonzero(tree.parent_edge[batch] >= graph.first_edge[1]) + batch.start
        edges = tree.parent_edge[nodes]
        parent[nodes], is_namespace[nodes] = sources[edges], namespaces.leads_to_one(edges)
    inside = np.flatnonzero(is_namespace[parent])
    parent[inside] = parent[parent[inside]]
    return parent


def group_paths(tree: Ownership) -> tuple[NDArray[np.int32], list[str]]:
    """The position of each group's path among the texts, of which the first is empty."""
    steps = _step_texts(tree)
    texts, positions = [""], [0]
    known: dict[tuple[int, str], int] = {}
    for parent, step in zip(tree.parent[1:].tolist(), steps[1:], strict=True):
        above = positions[parent]
        if len(texts[above]) > _LONGEST_PATH:
            step = ""
        if (position := known.get((above, step))) is None:
            if step:
                text = f"{texts[above]} → {step}" if above else step
            else:
                text = texts[above].removesuffix(_AND_SO_ON) + _AND_SO_ON
            position = known[above, step] = above if text == texts[above] else len(texts)
            texts += [text] * (position != above)
        positions.append(position)
    return np.array(positions, np.int32), texts


def _step_texts(tree: Ownership) -> list[str]:
    """Groups that have one step have one text, but for roots and frames, which go by their own names."""
    graph = tree.graph
    _, examples, step_of = np.unique(tree.step, return_index=True, return_inverse=True)
    texts: NDArray[Any] = np.array([_step_text(tree, int(node)) for node in tree.first[examples]], object)
    texts = texts[step_of]
    is_frame = np.array([each.name == "(frame)" for each in graph.types])[graph.type[tree.first]]
    for group in np.flatnonzero((tree.parent == 0) | (is_frame & (tree.count == 1))).tolist()[1:]:
        node = int(tree.first[group])
        is_entry = tree.parent_edge[node] < 0
        texts[group] = f"{tree.kind(node)} {type_name(graph, node)}" if is_entry else step_text(tree, node)
    return list(texts)


def _step_text(tree: Ownership, node: int) -> str:
    graph, edge = tree.graph, int(tree.parent_edge[node])
    is_named = edge >= graph.first_edge[1] and graph.types[graph.type[node]].name != "(frame)"
    return (edge_text(graph, edge, alone=False) if is_named else "") or f"({type_name(graph, node)})"


def holding_threads(tree: Ownership, owner: NDArray[np.int32]) -> tuple[NDArray[Any], list[str]]:
    """For each node, the position among the names of the thread that its path starts at. 0 is no thread."""
    graph = tree.graph
    roots = np.unique(graph.edge_target[: graph.first_edge[1]])
    threads = roots[np.array([each.name == "(thread)" for each in graph.types])[graph.type[roots]]]
    positions = np.zeros(graph.node_count, np.min_scalar_type(len(threads)))
    positions[threads] = np.arange(1, len(threads) + 1)
    if len(threads):
        order = preorder(owner)
        extent = subtree_sums(owner, np.ones(graph.node_count, np.uint8))
        for start in np.flatnonzero(positions[order]).tolist():
            positions[order[start : start + int(extent[order[start]])]] = positions[order[start]]
    return positions, ["", *(graph.text(name) for name in graph.name[threads])]

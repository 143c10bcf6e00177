"""The classes that each type of a dump derives from."""

from collections.abc import Collection
from typing import Final
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.graph import Graph
from hprof.analysis.graph.ranges import joined_ranges
from hprof.dumpfile.schema import EdgeKind

VALUE_TYPES: Final = ("str", "bytes", "int", "float")  # whose `name` in a dump is their value
_MOST_EDGES: Final = (
    100  # that are read of one class, and of its `__mro__`: a damaged file may have any number
)

_ancestors_in: WeakKeyDictionary[Graph, list[list[int]]] = WeakKeyDictionary()


def ancestors(graph: Graph) -> list[list[int]]:
    """For each of `graph.types`, the nodes of the classes after its own in its `__mro__`."""
    if graph not in _ancestors_in:
        _ancestors_in[graph] = _find_ancestors(graph)
    return _ancestors_in[graph]


def _find_ancestors(graph: Graph) -> list[list[int]]:
    classes = graph.index_of([each.address for each in graph.types])
    distinct = np.unique(classes[classes > 0])
    edges = _first_edges(graph, distinct)
    edges = edges[graph.edge_kind[edges] & EdgeKind.MASK == EdgeKind.INTERNAL]
    edges = edges[np.isin(graph.edge_name[edges], graph.names_of("__mro__"))]
    found = {}
    for node, order in zip(graph.edge_source(edges).tolist(), graph.edge_target[edges].tolist(), strict=True):
        start = int(graph.first_edge[order])
        items = graph.edge_target[start : min(int(graph.first_edge[order + 1]), start + _MOST_EDGES)]
        found[node] = [each for each in items.tolist() if each != node]
    return [found.get(node, []) for node in classes.tolist()]


def base_names(graph: Graph) -> list[list[str]]:
    """For each of `graph.types`, the names of all its ancestors, nearest first."""
    return [[graph.text(graph.name[node]) for node in nodes] for nodes in ancestors(graph)]


def derives_from(graph: Graph, builtins: Collection[str]) -> NDArray[np.bool_]:
    """For each of `graph.types`, whether it is one of these built-in types or a subclass of one."""
    wanted = [each.is_builtin and each.name in builtins for each in graph.types]
    inherits = [any(name in builtins for name in names) for names in base_names(graph)]
    return np.array([one or other for one, other in zip(wanted, inherits, strict=True)])


def _first_edges(graph: Graph, nodes: NDArray[np.int32]) -> NDArray[np.int64]:
    """A class's own references come before those to the names of its instances' attributes."""
    starts = graph.first_edge[nodes].astype(np.int64)
    return joined_ranges(starts, np.minimum(graph.first_edge[nodes + 1], starts + _MOST_EDGES))

"""Finds the dicts that hold the attributes of objects and the globals of modules."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.graph import Graph
from hprof.dumpfile.schema import EdgeKind, RootKind


class Namespaces:
    """`modules` are the modules that are roots, and `module_edges` lead from them to their namespaces."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._names = graph.names_of("__dict__")
        roots = int(graph.first_edge[1])
        self.modules = np.unique(graph.edge_target[:roots][graph.root_kind[:roots] == RootKind.MODULE])
        edges = graph.edges_of(self.modules)
        edges = edges[self.leads_to_one(edges)]
        self.module_edges = edges[np.unique(graph.edge_target[edges], return_index=True)[1]]

    def leads_to_one(self, edges: slice | NDArray[Any]) -> NDArray[np.bool_]:
        """For each edge, whether it leads from an object to its own namespace."""
        named = np.isin(self._graph.edge_name[edges], self._names)
        result: NDArray[np.bool_] = named & (
            self._graph.edge_kind[edges] & EdgeKind.MASK == EdgeKind.INTERNAL
        )
        return result

    def module_files(self) -> Iterator[tuple[str, str]]:
        """The name and the `__file__` of each module that has one."""
        graph = self._graph
        namespaces = graph.edge_target[self.module_edges]
        module_of = dict(zip(namespaces.tolist(), graph.edge_source(self.module_edges).tolist(), strict=True))
        edges = graph.edges_of(namespaces)
        edges = edges[np.isin(graph.edge_name[edges], graph.names_of("__file__"))]
        for namespace, file in zip(
            graph.edge_source(edges).tolist(), graph.edge_target[edges].tolist(), strict=True
        ):
            yield graph.text(graph.name[module_of[namespace]]), graph.text(graph.name[file])

"""Looks into a dump's graph, by the addresses of objects."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

import hprof
from hprof.analysis.graph.graph import Graph
from hprof.dumpfile.read import read
from hprof.dumpfile.schema import EdgeKind


class Edge(NamedTuple):
    kind: int
    name: str | int
    target: int
    is_unseen: bool


class Seen:
    """Methods take an address, which for an object of this process is its `id`."""

    def __init__(self, path):
        self.contents = read(path)
        assert self.contents.complete
        self.graph = Graph(self.contents)
        self._order = np.argsort(self.graph.address[:])
        self._sorted = self.graph.address[self._order]

    def node(self, address):
        """0 if the dump has no such object."""
        place = min(self._sorted.searchsorted(np.uint64(address)), len(self._sorted) - 1)
        return int(self._order[place]) if self._sorted[place] == address else 0

    def column(self, name, address):
        return int(getattr(self.graph, name)[self._present(address)])

    def name(self, address):
        return self.graph.text(self.column("name", address))

    def type_name(self, address):
        return self.graph.types[self.column("type", address)].name

    def instances(self, type_name):
        wanted = [row for row, each in enumerate(self.graph.types) if each.name == type_name]
        return self.graph.address[np.isin(self.graph.type, wanted)].tolist()

    def edges(self, address):
        first = self.column("first_edge", address)
        return [self._edge(edge) for edge in range(first, self.graph.first_edge[self.node(address) + 1])]

    def path(self, address):
        """The edges of a shortest path from a root."""
        return [self._edge(edge) for edge in self.graph.path(self._present(address), self._parent_edge)]

    def way(self, source, target, most=6):
        """The names along a shortest way between two objects."""
        ways = {source: []}
        for _ in range(most):
            for address, names in list(ways.items()):
                for edge in self.edges(address):
                    if edge.kind not in (EdgeKind.WEAK, EdgeKind.TYPE) and edge.name not in _DETOURS:
                        ways.setdefault(edge.target, [*names, edge.name])
            if target in ways:
                return ways[target]
        raise AssertionError("there is no such way")

    @cached_property
    def _parent_edge(self):
        return shortest_paths(self.graph)

    def _present(self, address):
        node = self.node(address)
        assert node, "the object is not in the dump"
        return node

    def _edge(self, edge):
        kind, name = int(self.graph.edge_kind[edge]), int(self.graph.edge_name[edge])
        plain = kind & EdgeKind.MASK
        target = int(self.graph.address[self.graph.edge_target[edge]])
        shown = name if plain == EdgeKind.ITEM else self.graph.text(name)
        return Edge(plain, shown, target, bool(kind & EdgeKind.UNSEEN))


_DETOURS = ("__globals__", "__builtins__")


def shortest_paths(graph):
    """The last edge of a shortest path to each node."""
    return graph.cheapest_paths(np.ones(graph.edge_count, np.uint8), graph.reach, graph.entries)


def in_degree(graph):
    """How much of each node's reference count the graph accounts for. Roots hold no count."""
    kinds, targets = (column[graph.first_edge[1] :] for column in (graph.edge_kind, graph.edge_target))
    counts = (kinds & EdgeKind.MASK != EdgeKind.WEAK) & (kinds & EdgeKind.BORROWED == 0)
    return np.bincount(targets[counts], minlength=graph.node_count)


def look(folder, **options):
    """Take a snapshot of this process."""
    hprof.snapshot(folder / "heap.hpdump", **options)
    return Seen(folder / "heap.hpdump")

"""Divides a kernel's objects by exactly who holds them, so that each part is freed if those let go."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.graph import UNCLAIMED, Graph, Reach
from hprof.analysis.graph.namespaces import Namespaces
from hprof.analysis.notebook.question import Holder, Question
from hprof.dumpfile.schema import EdgeKind
from hprof.native import _graph

ELSEWHERE, GARBAGE = 0, 1  # the shares that no holder reaches

# Prices for `Ownership`, so high that a path goes around the notebook if there is such a path.
_VARIABLE_COST, _RESULT_COST = 200, 255
# Most variables reach little, and NumPy finds that sooner than a pass over the whole graph does.
_MOST_LEVELS, _MOST_EDGES = 32, 20_000


class Share(NamedTuple):
    """`holders` index `Shares.holders`. `is_held_elsewhere` says that a module or a thread holds it too."""

    holders: tuple[int, ...]
    is_held_elsewhere: bool


class Shares:
    """`of_node` gives each node's share. `nodes` has those of each holder, where None is the last error."""

    def __init__(self, graph: Graph, question: Question) -> None:
        self._graph, self._namespaces = graph, Namespaces(graph)
        nodes = graph.index_of([each.address for each in question.holders])
        self.holders: list[Holder | None] = [*question.holders, None]
        self.nodes = [each[each > 0] for each in (*nodes.reshape(-1, 1), graph.index_of(question.error))]

        books = self._with_namespaces(np.append(graph.index_of(question.books), self._cell_results()))
        edges = graph.edges_of(books)
        edges = edges[graph.mask(np.concatenate(self.nodes))[graph.edge_target[edges]]]
        edges = edges[~np.isin(graph.edge_target[edges], books)]
        is_variable = graph.mask(nodes[[bool(each.variables) for each in question.holders]])
        self.costs = edges, np.where(is_variable[graph.edge_target[edges]], _VARIABLE_COST, _RESULT_COST)
        self._kinds = graph.edge_kind.copy()
        self._kinds[edges] = EdgeKind.WEAK

        starts = graph.reach == Reach.UNROOTED
        starts[0] = True
        is_elsewhere = self._flood(starts, np.zeros(graph.node_count, np.bool_))
        # Through these, any variable would reach all of the program.
        self._is_closed = self._of_types("type", "frame", "(frame)", "module")
        self._is_closed[graph.edge_target[graph.edge_kind & EdgeKind.MASK == EdgeKind.TYPE]] = True
        self._is_closed &= is_elsewhere
        machinery = np.append(graph.index_of(question.machinery), self._namespaces.modules)
        self._is_closed[np.append(self._with_namespaces(machinery), books)] = True

        self.of_node = np.where(is_elsewhere, np.int32(ELSEWHERE), np.int32(GARBAGE))
        self._origins = [(-1, -1), (-1, -1)]  # the share that each was split from, and by which holder
        for holder, tops in enumerate(self.nodes):
            self._split(holder, self._reached(tops))

    def __len__(self) -> int:
        return len(self._origins)

    def __getitem__(self, share: int) -> Share:
        holders = []
        while share > GARBAGE:
            share, holder = self._origins[share]
            holders.append(holder)
        return Share(tuple(reversed(holders)), share == ELSEWHERE)

    def _split(self, holder: int, nodes: NDArray[Any]) -> None:
        old = self.of_node[nodes]
        touched = np.flatnonzero(np.bincount(old))
        self.of_node[nodes] = len(self) + touched.searchsorted(old)
        self._origins += [(share, holder) for share in touched.tolist()]

    def _reached(self, tops: NDArray[Any]) -> NDArray[Any]:
        graph = self._graph
        level = reached = np.unique(tops[~self._is_closed[tops]])
        for _ in range(_MOST_LEVELS):
            if (graph.first_edge[level + 1] - graph.first_edge[level]).sum() + len(reached) > _MOST_EDGES:
                break
            edges = graph.edges_of(level)
            level = graph.edge_target[edges[self._kinds[edges] & EdgeKind.MASK != EdgeKind.WEAK]]
            if not len(level := np.setdiff1d(level[~self._is_closed[level]], reached)):
                return reached
            reached = np.append(reached, level)
        return np.flatnonzero(self._flood(graph.mask(tops), self._is_closed))

    def _flood(self, starts: NDArray[np.bool_], is_closed: NDArray[np.bool_]) -> NDArray[np.bool_]:
        marks = np.where(is_closed, np.uint8(1), np.uint8(UNCLAIMED))
        _graph.claim((self._graph.first_edge, self._graph.edge_target, self._kinds), marks, 0, starts)
        is_reached: NDArray[np.bool_] = marks == 0
        return is_reached

    def _cell_results(self) -> NDArray[np.intp]:
        """IPython's record of the latest cell has its result or its error, until the next cell ends."""
        rows = [
            each[:2] == ("ExecutionResult", "IPython.core.interactiveshell") for each in self._graph.types
        ]
        return np.flatnonzero(np.array(rows)[self._graph.type])

    def _of_types(self, *names: str) -> NDArray[np.bool_]:
        graph = self._graph
        found: NDArray[np.bool_] = np.array([each.name in names for each in graph.types])[graph.type]
        return found

    def _with_namespaces(self, nodes: NDArray[Any]) -> NDArray[Any]:
        edges = self._graph.edges_of(nodes := nodes[nodes > 0])
        return np.union1d(nodes, self._graph.edge_target[edges[self._namespaces.leads_to_one(edges)]])

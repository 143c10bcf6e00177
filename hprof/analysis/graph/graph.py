"""What follows from a dump's references: what keeps each object alive, dominators and retained sizes."""

from functools import cached_property
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.columns import Columns
from hprof.analysis.graph.decoding.links import Links
from hprof.analysis.graph.hidden import confirmed_edges
from hprof.analysis.graph.trees import add_up_subtrees
from hprof.analysis.storage import room
from hprof.analysis.storage.index import Entry
from hprof.dumpfile.schema import ObjectFlag
from hprof.native import _graph

UNCLAIMED: Final = 255  # the mark of a node that `claim` may take, as in native/graph/reach.c
_TWIG: Final = 253  # as in native/graph/twigs.h


class Reach:
    """What keeps a node alive."""

    ROOTED: Final = 0  # a named root reaches it
    UNROOTED: Final = 1  # else, an object that something outside the graph holds reaches it
    GARBAGE: Final = 2  # neither


class Graph(Columns):
    """Dominators and paths ignore weak edges, and edges between nodes of different `reach`."""

    @property
    def reach(self) -> NDArray[np.uint8]:
        """Each node's `Reach`."""
        return self._reach_and_entries["reach"]

    @property
    def entries(self) -> NDArray[np.int32]:
        """The fewest nodes that reach all that is not rooted. They hang under node 0, by no edge."""
        return self._reach_and_entries["entries"]

    @cached_property
    def dominator(self) -> NDArray[np.int32]:
        """For each node, the nearest node that every path to it passes through. Node 0 has itself."""
        marks = self._twigs
        self.progress("Finding owners", 0.3)
        dominator = room.zeros(self.node_count, np.int32)
        _graph.dominators(
            self.arrays, marks, self.entries, lambda count: room.zeros(count, np.int32), dominator
        )
        self.progress("Finding owners", 1.0)
        return dominator

    @cached_property
    def retained(self) -> NDArray[Any]:
        """The bytes that would be freed with each node: its own and those of all that it dominates."""
        return self.kept.array("retained", lambda: add_up_subtrees(self.dominator, self.size.copy()))

    def cheapest_paths(
        self, cost: NDArray[np.uint8], reach: NDArray[np.uint8], entries: NDArray[np.int32]
    ) -> NDArray[np.int32]:
        """The last edge of the cheapest path to each node; -1 for node 0 and the `entries`."""
        marks = vars(self).pop("_twigs", None)  # the search for dominators has no more use for them
        if marks is None or reach is not self.reach or (marks[entries] == _TWIG).any():
            marks = self._mark_twigs(reach, entries)
        parent_edge = room.zeros(self.node_count, np.int32)
        _graph.cheapest_paths(self.arrays, marks, entries, cost, parent_edge)
        return parent_edge

    def path(self, node: int, parent_edge: NDArray[np.int32]) -> NDArray[np.int32]:
        """The edges that lead to `node`, from node 0 or from one of the `entries`."""
        edges = np.empty(
            _graph.path_edges(self.first_edge, parent_edge, node, np.empty(0, np.int32)), np.int32
        )
        _graph.path_edges(self.first_edge, parent_edge, node, edges)
        return edges[::-1]

    @cached_property
    def _reach_and_entries(self) -> Entry:
        return self.kept.entry("reach", self._find_reach)

    @cached_property
    def _twigs(self) -> NDArray[np.uint8]:
        return self._mark_twigs(self.reach, self.entries)

    def _link(self) -> Links:
        links = super()._link()
        if not self._contents.complete or not (table := self._contents.table("hidden")).rows:
            return links  # a cut dump lacks counted edges
        self._use(links)
        unexplained = self._unexplained_by(np.ones(self.node_count, np.bool_))
        edges = confirmed_edges(self, table, unexplained, self._rooted() == Reach.ROOTED)
        del unexplained
        return links.with_edges(edges) if len(edges.source) else links

    def _find_reach(self) -> Entry:
        self.progress("Finding owners", 0.0)
        reach = self._rooted()
        held = reach == UNCLAIMED
        nodes = np.flatnonzero(held)  # no other has a reference to one of these
        is_exempt = self.flags[nodes] & (ObjectFlag.IMMORTAL | ObjectFlag.FROZEN) != 0
        held[nodes] = (self._unexplained_by(held, nodes)[nodes] > 0) | is_exempt
        _graph.claim(self.arrays, reach, Reach.UNROOTED, held)
        rest = reach == UNCLAIMED
        _graph.claim(self.arrays, reach, Reach.GARBAGE, rest)
        return {"reach": reach, "entries": nodes[held[nodes] | rest[nodes]].astype(np.int32)}

    def _rooted(self) -> NDArray[np.uint8]:
        reach = room.zeros(self.node_count, np.uint8)
        reach.fill(UNCLAIMED)
        _graph.claim(self.arrays, reach, Reach.ROOTED, self.mask(np.zeros(1, np.intp)))
        return reach

    def _unexplained_by(self, sources: NDArray[np.bool_], nodes: NDArray[Any] | None = None) -> NDArray[Any]:
        """What the references from `sources` leave of the reference count of each node, or of these."""
        if nodes is None:
            counts = self.refcount.copy()
        else:
            counts = np.zeros(self.node_count, self.refcount.dtype)
            counts[nodes] = self.refcount[nodes]
        _graph.explain_counts(self.arrays, sources, counts)
        return counts

    def _mark_twigs(self, reach: NDArray[np.uint8], entries: NDArray[np.int32]) -> NDArray[np.uint8]:
        marks = room.zeros(self.node_count, np.uint8)
        _graph.mark_twigs(self.arrays, reach, entries, marks)
        return marks

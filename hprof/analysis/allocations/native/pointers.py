"""The tables `native_blocks` and `native_pointers`, as one graph."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.native import thresholds
from hprof.analysis.graph.graph import UNCLAIMED, Graph
from hprof.analysis.graph.row_index import RowIndex
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.schema import EdgeKind, PointerFlag
from hprof.native import _graph


class Pointers:
    """Node 0 stands for all global variables. Then come the blocks and, from `first_holder`, the objects.

    `source`, `target`, `offset`, `inset` and `flags` have a row for each pointer, ordered by source.
    """

    def __init__(self, contents: Contents, graph: Graph) -> None:
        blocks, table = contents.table("native_blocks"), contents.table("native_pointers")
        self.address: NDArray[np.uint64] = blocks.numbers("address", 1)
        self.size: NDArray[np.int64] = blocks.numbers("size", 1).clip(0, 1 << 48)
        self.first_holder = len(self.address)
        index = RowIndex(self.address[1:], aligned=True)
        flags, sources = table.numbers("flags").astype(np.uint8), table.numbers("source")
        source, target = index.find(sources) + 1, index.find(table.numbers("target")) + 1
        is_global, is_held = flags & PointerFlag.GLOBAL != 0, flags & PointerFlag.OBJECT != 0
        self.objects, holder = np.unique(graph.index_of(sources[is_held]), return_inverse=True)
        del sources
        source[is_held] = np.where(self.objects[holder] > 0, self.first_holder + holder, 0)
        rows = np.flatnonzero((target > 0) & ((source > 0) != is_global))
        rows = rows[np.argsort(source[rows], kind="stable")]
        self.source, self.target, self.flags = source[rows], target[rows], flags[rows]
        self.offset = table.numbers("offset")[rows].clip(0, 2**31 - 1).astype(np.int32)
        self.inset = table.numbers("inset")[rows].clip(0, 2**31 - 1).astype(np.int32)
        self.node_count = self.first_holder + len(self.objects)
        keys = _keys_of_kinds(blocks.numbers("kind", 1), self.size, graph.type[self.objects])
        self.kind = np.unique(keys, return_inverse=True)[1].astype(np.int32)
        self.has_class: NDArray[np.bool_] = keys % 4 != 0
        self.is_structure = self.has_class | (keys <= 4 * thresholds.LARGEST_STRUCTURE)

    def keep(self, wanted: NDArray[np.bool_]) -> None:
        """Drop the other pointers."""
        self.source, self.target, self.flags = self.source[wanted], self.target[wanted], self.flags[wanted]
        self.offset, self.inset = self.offset[wanted], self.inset[wanted]

    def reached(
        self, seeds: NDArray[np.bool_], through: NDArray[np.bool_] | None = None
    ) -> NDArray[np.bool_]:
        """These nodes and all that they lead to, by all pointers or only `through` some."""
        marks = np.full(self.node_count, UNCLAIMED, np.uint8)
        _graph.claim(self._arrays(True if through is None else through), marks, 1, seeds.copy())
        reached: NDArray[np.bool_] = marks == 1
        return reached

    def shortest_ways(self, length: NDArray[np.uint8]) -> NDArray[np.int32]:
        """The last pointer on each node's shortest way, or -1. Earlier objects win ties.

        The way is from an object if one leads there, and else from a global variable.
        """
        from_objects = self._shortest_ways(length, self.source > 0)
        from_globals = self._shortest_ways(length, from_objects[self.target] < 0)
        return np.maximum(from_objects, from_globals)

    def _shortest_ways(self, length: NDArray[np.uint8], through: NDArray[np.bool_]) -> NDArray[np.int32]:
        edges, holders = np.empty(self.node_count, np.int32), np.arange(self.first_holder, self.node_count)
        same = np.zeros(self.node_count, np.uint8)
        _graph.cheapest_paths(self._arrays(through), same, holders.astype(np.int32), length, edges)
        return edges

    def sources_of(self, edges: NDArray[np.int32]) -> NDArray[np.int32]:
        """0 for -1."""
        sources: NDArray[np.int32] = np.append(self.source, np.int32(0))[edges]
        return sources

    def _arrays(self, through: NDArray[np.bool_] | bool) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The graph as the C kernels take it."""
        first = self.source.searchsorted(np.arange(self.node_count + 1, dtype=np.int32)).astype(np.int32)
        kinds = np.full(len(self.source), EdgeKind.WEAK, np.uint8)
        kinds[through] = EdgeKind.INTERNAL
        return first, self.target, kinds


def _keys_of_kinds(tables: NDArray[Any], sizes: NDArray[Any], types: NDArray[Any]) -> NDArray[np.int64]:
    """Nodes of one kind seem to have one layout: they have the same class, or else the same size."""
    return np.concatenate([np.where(tables != 0, tables * 4 + 1, sizes * 4), types.astype(np.int64) * 4 + 2])

"""Chooses which references become fields of a Java class, in which every instance has the same ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hprof

_ITEM, _TYPE = 6, 10  # edge kinds
_BATCH_NODES, _BATCH_EDGES = 1 << 14, 1 << 18
_MAX_FIELDS = 128
_RAREST = 4  # a name is a field if one in so many instances has it, which bounds the room that nulls take


def node_batches(graph: hprof.ObjectGraph) -> Iterator[slice]:
    """Runs of objects that have few edges between them, or one object with many."""
    start, count = 1, len(graph.size)
    while start < count:
        ends = graph.first_edge[start + 1 : start + 1 + _BATCH_NODES] - graph.first_edge[start]
        stop = start + max(int(ends.searchsorted(_BATCH_EDGES)), 1)
        yield slice(start, stop)
        start = stop


class Fields:
    """A field's key is its type's index times 2**32, plus its name's. `counts` has each type's fields."""

    def __init__(self, graph: hprof.ObjectGraph) -> None:
        self._graph = graph
        self._texts = [*graph.texts, "__class__"]
        self.instances = np.zeros(len(graph.types), np.int64)
        seen = [(np.zeros(0, np.int64), np.zeros(0, np.int64))]
        for batch in node_batches(graph):
            np.add.at(self.instances, graph.type[batch], 1)
            keys = self._edges(batch)[2]
            seen.append(np.unique(keys[keys >= 0], return_counts=True))
        keys, groups = np.unique(np.concatenate([keys for keys, _ in seen]), return_inverse=True)
        uses = np.bincount(groups, np.concatenate([counts for _, counts in seen]), len(keys))
        keys = keys[uses * _RAREST >= self.instances[keys >> 32]]
        self._keys = keys[np.arange(len(keys)) - keys.searchsorted(keys >> 32 << 32) < _MAX_FIELDS]
        self._first = self._keys.searchsorted(np.arange(len(graph.types) + 1) << 32)
        self.counts = np.diff(self._first)

    def names(self, type_index: int) -> list[str]:
        keys = self._keys[self._first[type_index] : self._first[type_index + 1]]
        return [self._texts[name] for name in (keys & 0xFFFFFFFF).tolist()]

    def place(self, batch: slice) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """For each edge that retains: its owner within the batch, its target, and its field or -1."""
        owners, targets, keys = self._edges(batch)
        positions = np.full(len(keys), -1)
        found = self._keys.searchsorted(keys)
        edges = np.flatnonzero(found < len(self._keys))
        edges = edges[self._keys[found[edges]] == keys[edges]]
        fields = found[edges] - self._first[keys[edges] >> 32]
        first_with_name = np.unique(owners[edges] * _MAX_FIELDS + fields, return_index=True)[1]
        positions[edges[first_with_name]] = fields[first_with_name]
        return owners, targets, positions

    def _edges(self, batch: slice) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """As `place`, but with each edge's key, or -1 if it has no name."""
        graph = self._graph
        first = graph.first_edge[batch.start : batch.stop + 1]
        edges = slice(first[0], first[-1])
        retains = graph.edge_retains[edges]
        owners = np.repeat(np.arange(len(first) - 1), np.diff(first))[retains]
        kinds, names = graph.edge_kind[edges][retains], graph.edge_name[edges][retains].astype(np.int64)
        names[kinds == _ITEM] = 0
        names[kinds == _TYPE] = len(self._texts) - 1
        keys = np.where(names > 0, graph.type[batch].astype(np.int64)[owners] << 32 | names, -1)
        return owners, graph.edge_target[edges][retains], keys

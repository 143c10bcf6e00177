"""A dump's objects and references as columns, with dominators, retained sizes and paths."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hprof.analysis.graph.row_index import RowIndex
from hprof.analysis.graph.trees import subtree_sums
from hprof.dumpfile.contents import Contents, Progress
from hprof.dumpfile.schema import MAX_ROWS, EdgeKind, ObjectFlag
from hprof.dumpfile.table import Table
from hprof.errors import DumpError
from hprof.native import _graph

_BATCH = 1 << 18
_UNCLAIMED = 255  # as in native/graph/reach.c
_MAX_TOTAL_BYTES = 2**62


class Reach:
    """What keeps a node alive."""

    ROOTED: Final = 0  # a named root reaches it
    UNROOTED: Final = 1  # else, an object that something outside the graph holds reaches it
    GARBAGE: Final = 2  # neither


class Type(NamedTuple):
    name: str
    module: str
    address: int


def batches(count: int) -> Iterator[slice]:
    """Slices that cover `count` rows, each small enough that temporary copies of it don't matter."""
    return (slice(start, min(start + _BATCH, count)) for start in range(0, count, _BATCH))


class Graph:
    """Node 0 is a synthetic root, whose edges are the dump's roots; node n is the dump's nth object.

    The edges of a node run from `first_edge[node]` up to `first_edge[node + 1]`. Columns are decoded
    on first use, into the narrowest unsigned type that holds them: widen before doing arithmetic.
    Dominators and paths ignore weak edges, and edges between nodes of different `reach`.

    With `consume`, the `objects` and `edges` tables of `contents` are freed as they are decoded.
    """

    def __init__(self, contents: Contents, progress: Progress | None = None, consume: bool = False) -> None:
        self._contents = contents
        self._progress = progress or (lambda stage, fraction: None)
        self._consume = consume
        self._objects = contents.table("objects")
        self._edges = contents.table("edges")
        self._roots = contents.table("roots")
        if self._roots.rows + self._edges.rows > MAX_ROWS or self._objects.rows > MAX_ROWS // 2:
            raise DumpError(f"{contents.path} has more objects or references than hprof can analyse")
        self.node_count = self._objects.rows + 1
        self.address: NDArray[np.uint64] = self._take(self._objects, "address", 1)
        self.first_edge = self._count_edges()
        self.edge_target = self._resolve_targets()
        self._kept_edges: NDArray[np.uint8] | None = None
        if not self.edge_target.all():
            self._drop_dangling_edges()
        self.edge_count = len(self.edge_target)
        kinds = self._take(self._edges, "kind", self._roots.rows)
        self.edge_kind: NDArray[np.uint8] = self._kept(kinds.astype(np.uint8, copy=False))
        for batch in batches(self.edge_count):  # a later version's kinds count as internal
            some = self.edge_kind[batch]
            some[some & EdgeKind.MASK > EdgeKind.WEAK] &= 0xFF ^ EdgeKind.MASK
        self.root_kind: NDArray[np.int64] = self._kept(self._roots["kind"])

    @cached_property
    def types(self) -> list[Type]:
        """What `type` indexes. The first is node 0's, and the last stands for types that a cut dump lacks."""
        table = self._contents.table("types")
        listed = map(Type, table["name"], table["module"], table["address"].tolist())
        return [Type("(root)", "", 0), *listed, Type("(unknown)", "", 0)]

    @cached_property
    def type(self) -> NDArray[Any]:
        unknown = len(self.types) - 1
        index = RowIndex(self._contents.table("types")["id"])
        types = np.full(self.node_count, unknown, np.min_scalar_type(unknown))
        types[0] = 0
        for row, ids in self._objects.pieces("type"):
            rows = index.find(ids)
            types[row + 1 : row + 1 + len(ids)] = np.where(rows < 0, unknown, rows + 1)
        self._release(self._objects, "type")
        return types

    @cached_property
    def size(self) -> NDArray[Any]:
        """hprof's own objects count as 0 bytes."""
        sizes = self._objects.numbers("size", 1)
        sizes[self.flags & ObjectFlag.OWN != 0] = 0
        if sizes.itemsize == 8 and sizes.sum(dtype=np.float64) > _MAX_TOTAL_BYTES:
            raise DumpError(f"{self._contents.path} is damaged: its objects are larger than any memory")
        self._release(self._objects, "size")
        return sizes

    @cached_property
    def length(self) -> NDArray[Any]:
        return self._take(self._objects, "length", 1)

    @cached_property
    def refcount(self) -> NDArray[Any]:
        return self._take(self._objects, "refcount", 1)

    @cached_property
    def flags(self) -> NDArray[Any]:
        flags = self._take(self._objects, "flags", 1)
        flags[0] = ObjectFlag.SYNTHETIC
        return flags

    @cached_property
    def name(self) -> NDArray[Any]:
        """Each node's name, for `text`."""
        return self._take(self._objects, "name", 1)

    @cached_property
    def edge_name(self) -> NDArray[Any]:
        """Each edge's name, for `text`; for an item of a sequence, its index."""
        root_names = self._roots["name"]
        names = self._take(self._edges, "name", len(root_names))
        if (largest := int(root_names.max(initial=0))) > np.iinfo(names.dtype).max:
            names = names.astype(np.min_scalar_type(largest))
        names[: len(root_names)] = root_names
        return self._kept(names)

    def text(self, name: int | np.integer[Any]) -> str:
        """The text of a name; empty for 0, or if the dump was cut before it."""
        return self._texts.get(int(name), "")

    @property
    def reach(self) -> NDArray[np.uint8]:
        """Each node's `Reach`."""
        return self._reach_and_entries[0]

    @property
    def entries(self) -> NDArray[np.int32]:
        """The fewest nodes that reach all that is not rooted. They hang under node 0, by no edge."""
        return self._reach_and_entries[1]

    @cached_property
    def dominator(self) -> NDArray[np.int32]:
        """For each node, the nearest node that every path to it passes through. Node 0 has itself."""
        reach, entries = self._reach_and_entries
        self._progress("Finding owners", 0.3)
        dominator = np.empty(self.node_count, np.int32)
        _graph.dominators(self._arrays, reach, entries, dominator)
        self._progress("Finding owners", 1.0)
        return dominator

    @cached_property
    def retained(self) -> NDArray[Any]:
        """The bytes that would be freed with each node: its own and those of all that it dominates."""
        return subtree_sums(self.dominator, self.size)

    def cheapest_paths(
        self, cost: NDArray[np.uint8], reach: NDArray[np.uint8], entries: NDArray[np.int32]
    ) -> NDArray[np.int32]:
        """The last edge of the cheapest path to each node; -1 for node 0 and the `entries`."""
        parent_edge = np.empty(self.node_count, np.int32)
        _graph.cheapest_paths(self._arrays, reach, entries, cost, parent_edge)
        return parent_edge

    def path(self, node: int, parent_edge: NDArray[np.int32]) -> NDArray[np.int32]:
        """The edges that lead to `node`, from node 0 or from one of the `entries`."""
        edges = np.empty(
            _graph.path_edges(self.first_edge, parent_edge, node, np.empty(0, np.int32)), np.int32
        )
        _graph.path_edges(self.first_edge, parent_edge, node, edges)
        return edges[::-1]

    def edge_source(self, edges: ArrayLike) -> Any:
        """The node that owns each edge, or one node for one edge."""
        return self.first_edge.searchsorted(np.asarray(edges, np.int32), "right") - 1

    def referrers(self, node: int) -> NDArray[np.intp]:
        """The edges that lead to `node`, weak ones too."""
        return np.flatnonzero(self.edge_target == node)

    def in_degree(self) -> NDArray[np.uint32]:
        """How much of each node's reference count the graph accounts for."""
        degree = np.zeros(self.node_count, np.uint32)
        _graph.in_degree(self._arrays, degree)
        return degree

    def index_of(self, addresses: ArrayLike) -> NDArray[np.int32]:
        """The node at each address, or 0. A call reads every node's address, so ask for many at once."""
        wanted = np.atleast_1d(np.asarray(addresses, np.uint64))
        index = RowIndex(wanted, aligned=True)
        nodes = np.zeros(len(wanted), np.int32)
        for batch in reversed(list(batches(self.node_count - 1 if len(wanted) else 0))):
            rows = index.find(self.address[1:][batch])
            found = np.flatnonzero(rows >= 0)[::-1]  # backwards, so that the first of equal addresses wins
            nodes[rows[found]] = found + (batch.start + 1)
        return nodes[index.find(wanted)]

    def batches(self) -> Iterator[slice]:
        """Slices that cover the nodes."""
        return batches(self.node_count)

    @property
    def _arrays(self) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.uint8]]:
        return self.first_edge, self.edge_target, self.edge_kind

    @cached_property
    def _texts(self) -> dict[int, str]:
        names = self._contents.table("names")
        return dict(zip(names["id"].tolist(), names["text"], strict=True)) | {0: ""}

    @cached_property
    def _reach_and_entries(self) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
        self._progress("Finding owners", 0.0)
        reach = np.full(self.node_count, _UNCLAIMED, np.uint8)
        root = np.zeros(self.node_count, np.bool_)
        root[0] = True
        _graph.claim(self._arrays, reach, Reach.ROOTED, root)
        held = self._held_from_outside()
        _graph.claim(self._arrays, reach, Reach.UNROOTED, held)
        rest = reach == _UNCLAIMED
        _graph.claim(self._arrays, reach, Reach.GARBAGE, rest)
        return reach, np.flatnonzero(held | rest).astype(np.int32)

    def _held_from_outside(self) -> NDArray[np.bool_]:
        # Not through self.refcount, which would stay decoded while the dominators need the room.
        refcount = (
            vars(self)["refcount"] if "refcount" in vars(self) else self._objects.numbers("refcount", 1)
        )
        held: NDArray[np.bool_] = refcount > self.in_degree()
        held |= self.flags & (ObjectFlag.IMMORTAL | ObjectFlag.FROZEN) != 0
        return held

    def _take(self, table: Table, column: str, lead: int) -> NDArray[Any]:
        values = table.numbers(column, lead)
        self._release(table, column)
        return values

    def _release(self, table: Table, column: str) -> None:
        if self._consume:
            table.release(column)

    def _count_edges(self) -> NDArray[np.int32]:
        """Objects whose edges a cut dump lacks get none."""
        counts = self._take(self._objects, "edges", 0)
        if self._contents.complete and counts.sum(dtype=np.float64) != self._edges.rows:
            raise DumpError(f"{self._contents.path} is damaged: its objects and references don't add up")
        limit = self._roots.rows + self._edges.rows
        first_edge = np.zeros(self.node_count + 1, np.int32)
        first_edge[1] = self._roots.rows
        for batch in batches(len(counts)):
            ends = np.minimum(counts[batch].astype(np.int64), limit).cumsum() + int(
                first_edge[batch.start + 1]
            )
            first_edge[2:][batch] = np.minimum(ends, limit)
        return first_edge

    def _resolve_targets(self) -> NDArray[np.int32]:
        """Each edge's node, or 0 if the dump has no such object."""
        self._progress("Linking objects", 0.0)
        index = RowIndex(self.address[1:], aligned=True)
        targets = np.zeros(self._roots.rows + self._edges.rows, np.int32)
        targets[: self._roots.rows] = index.find(self._roots["address"]) + 1
        for row, addresses in self._edges.pieces("target"):
            start = self._roots.rows + row
            targets[start : start + len(addresses)] = index.find(addresses) + 1
            self._progress("Linking objects", (start + len(addresses)) / max(len(targets), 1))
        targets[self.first_edge[-1] :] = 0  # a cut dump may lack the objects that own its last edges
        self._release(self._edges, "target")
        return targets

    def _drop_dangling_edges(self) -> None:
        kept = self.edge_target != 0
        self._kept_edges = np.packbits(kept)
        kept_before = np.zeros(len(kept) + 1, np.int32)
        for batch in batches(len(kept)):
            kept_before[1:][batch] = kept[batch].cumsum() + int(kept_before[batch.start])
        for batch in batches(len(self.first_edge)):
            self.first_edge[batch] = kept_before[self.first_edge[batch]]
        del kept_before
        self.edge_target = self.edge_target[kept]

    def _kept(self, values: NDArray[Any]) -> NDArray[Any]:
        """A column of the first edges or of all, without those that dangle."""
        if self._kept_edges is None:
            return values
        return values[np.unpackbits(self._kept_edges, count=len(values)).view(np.bool_)]

"""Decodes a dump's objects and references into arrays."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hprof.analysis.graph.arrays import Arrays
from hprof.analysis.graph.given_names import GivenNames
from hprof.analysis.graph.ranges import batches, joined_ranges
from hprof.analysis.graph.row_index import RowIndex
from hprof.dumpfile.contents import Contents, Progress
from hprof.dumpfile.schema import MAX_ROWS, EdgeKind, ObjectFlag
from hprof.dumpfile.table import Table
from hprof.errors import DumpError

_MAX_TOTAL_BYTES = 2**62
_MOST_GROWTHS = 2**14  # only a damaged file has more


class Type(NamedTuple):
    name: str
    module: str
    address: int

    @property
    def is_builtin(self) -> bool:
        return self.module in ("", "builtins")


class Bounds(NamedTuple):
    """The containers that have a bound, in order; the most entries of each, and how many it has."""

    nodes: NDArray[np.int32]
    most: NDArray[np.int64]
    length: NDArray[np.int64]


class AddedEdges(NamedTuple):
    source: NDArray[np.int32]
    target: NDArray[np.int32]
    kind: NDArray[np.uint8]
    name: NDArray[Any]


class Columns:
    """Node 0 is a synthetic root, whose edges are the dump's roots; node n is the dump's nth object.

    The edges of a node run from `first_edge[node]` up to `first_edge[node + 1]`. Columns are decoded
    on first use, into the narrowest unsigned type that holds them: widen before doing arithmetic.

    The `objects` and `edges` tables of `contents` are freed as they are decoded.
    """

    def __init__(self, contents: Contents, progress: Progress | None = None) -> None:
        self._contents = contents
        self.progress = progress or (lambda stage, fraction: None)
        self._objects = contents.table("objects")
        self._edges = contents.table("edges")
        self._roots = contents.table("roots")
        if self._roots.rows + self._edges.rows > MAX_ROWS or self._objects.rows > MAX_ROWS // 2:
            raise DumpError(f"{contents.path} has more objects or references than hprof can analyse")
        self.has_values = contents.record("options").get("private") is False
        self.node_count = self._objects.rows + 1
        self.address: NDArray[np.uint64] = self._take(self._objects, "address", 1)
        self.given_names = GivenNames(self.node_count)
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
        self._added_names: tuple[NDArray[Any], NDArray[Any]] | None = None  # where, and which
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
        self._objects.release("type")
        return types

    @cached_property
    def size(self) -> NDArray[Any]:
        """hprof's own objects count as 0 bytes."""
        sizes = self._objects.numbers("size", 1)
        sizes[self.flags & ObjectFlag.OWN != 0] = 0
        if sizes.itemsize == 8 and sizes.sum(dtype=np.float64) > _MAX_TOTAL_BYTES:
            raise DumpError(f"{self._contents.path} is damaged: its objects are larger than any memory")
        self._objects.release("size")
        return sizes

    @cached_property
    def length(self) -> NDArray[Any]:
        return self._take(self._objects, "length", 1)

    @cached_property
    def refcount(self) -> NDArray[Any]:
        return self._take(self._objects, "refcount", 1)

    def peek_refcount(self) -> NDArray[Any]:
        """As `refcount`, but it does not stay decoded."""
        return self.refcount if "refcount" in vars(self) else self._objects.numbers("refcount", 1)

    @cached_property
    def flags(self) -> NDArray[Any]:
        flags = self._take(self._objects, "flags", 1)
        if flags.itemsize == 8:  # NumPy 1 can't mask such a number, and no known flag is that high
            flags = flags.astype(np.uint32)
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
        if self._added_names is None:
            return self._kept(names)
        places, added = self._added_names
        wide = np.promote_types(names.dtype, np.min_scalar_type(added.max()))
        return np.insert(self._kept(names).astype(wide, copy=False), places, added)

    @cached_property
    def bounds(self) -> Bounds:
        table = self._contents.table("bounds")
        nodes, rows = np.unique(self.index_of(table["object"]), return_index=True)
        nodes, rows = nodes[nodes > 0], rows[nodes > 0]
        return Bounds(nodes, table["bound"][rows], table["length"][rows])

    @cached_property
    def growths(self) -> tuple[NDArray[np.int32], Table]:
        """The nodes of the columns `object`, `entry_key` and `entry`, a row for each; and the table."""
        table = self._contents.table("growths")
        addresses = [table[column][:_MOST_GROWTHS] for column in ("object", "entry_key", "entry")]
        return self.index_of(np.concatenate(addresses)).reshape(3, len(addresses[0])), table

    @cached_property
    def described(self) -> Arrays:
        table = self._contents.table("arrays")
        return Arrays(table, self.index_of(table["object"]), self.text)

    def text(self, name: int | np.integer[Any]) -> str:
        """The text of a name; empty for 0, or if the dump was cut before it."""
        return self._texts.get(int(name), "")

    def names_of(self, text: str) -> list[int]:
        """All the names that have this text."""
        names = self._contents.table("names")
        return [name for name, each in zip(names["id"].tolist(), names["text"], strict=True) if each == text]

    def mask(self, nodes: NDArray[Any]) -> NDArray[np.bool_]:
        """For each node, whether it is one of these."""
        mask = np.zeros(self.node_count, np.bool_)
        mask[nodes] = True
        return mask

    def edges_of(self, nodes: NDArray[Any]) -> NDArray[np.int64]:
        """The edges that lead from these nodes."""
        return joined_ranges(self.first_edge[nodes], self.first_edge[nodes + 1])

    def edge_source(self, edges: ArrayLike) -> Any:
        """The node that owns each edge, or one node for one edge."""
        return self.first_edge.searchsorted(np.asarray(edges, np.int32), "right") - 1

    def is_weak(self, edge: int) -> bool:
        return bool(self.edge_kind[edge] & EdgeKind.MASK == EdgeKind.WEAK)

    def referrers(self, node: int) -> NDArray[np.intp]:
        """The edges that lead to `node`, weak ones too."""
        return np.flatnonzero(self.edge_target == node)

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
    def arrays(self) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.uint8]]:
        """The graph as the C kernels take it."""
        return self.first_edge, self.edge_target, self.edge_kind

    @cached_property
    def _texts(self) -> dict[int, str]:
        names = self._contents.table("names")
        return dict(zip(names["id"].tolist(), names["text"], strict=True)) | {0: ""}

    def _take(self, table: Table, column: str, lead: int) -> NDArray[Any]:
        values = table.numbers(column, lead)
        table.release(column)
        return values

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
        self.progress("Linking objects", 0.0)
        index = RowIndex(self.address[1:], aligned=True)
        targets = np.zeros(self._roots.rows + self._edges.rows, np.int32)
        targets[: self._roots.rows] = index.find(self._roots["address"]) + 1
        for row, addresses in self._edges.pieces("target"):
            start = self._roots.rows + row
            targets[start : start + len(addresses)] = index.find(addresses) + 1
            self.progress("Linking objects", (start + len(addresses)) / max(len(targets), 1))
        targets[self.first_edge[-1] :] = 0  # a cut dump may lack the objects that own its last edges
        self._edges.release("target")
        return targets

    def _add_edges(self, edges: AddedEdges) -> None:
        """Each goes after its source's own. Only once, and before any other column of edges is decoded."""
        source, target, kind, name = (column[np.argsort(edges.source, kind="stable")] for column in edges)
        places = self.first_edge[source + 1]
        self.edge_target = np.insert(self.edge_target, places, target)
        self.edge_kind = np.insert(self.edge_kind, places, kind)
        self.edge_count, self._added_names = len(self.edge_target), (places, name)
        lengths = np.diff(source + 1, prepend=0, append=len(self.first_edge))
        self.first_edge += np.repeat(np.arange(len(source) + 1, dtype=np.int32), lengths)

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

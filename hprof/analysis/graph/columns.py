"""Decodes a dump's objects and references into arrays."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hprof.analysis.graph.arrays import Arrays
from hprof.analysis.graph.decoding.column import Column
from hprof.analysis.graph.decoding.links import Links, link
from hprof.analysis.graph.given_names import GivenNames
from hprof.analysis.graph.ranges import batches, for_batches, joined_ranges, rows_where
from hprof.analysis.graph.row_index import RowIndex
from hprof.analysis.storage import room
from hprof.analysis.storage.kept import Kept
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


class Columns:
    """Node 0 is a synthetic root, whose edges are the dump's roots; node n is the dump's nth object.

    The edges of a node run from `first_edge[node]` up to `first_edge[node + 1]`. Columns are decoded
    on first use, into the narrowest unsigned type that holds them: widen before doing arithmetic.

    The `objects` and `edges` tables of `contents` are freed as they are decoded. No column may be changed: it
    may have come from what is `kept`, or be on its way there.
    """

    def __init__(
        self, contents: Contents, progress: Progress | None = None, kept: Kept | None = None
    ) -> None:
        self._contents, self.kept = contents, kept or Kept()
        self.progress = progress or (lambda stage, fraction: None)
        self._objects, roots = contents.table("objects"), contents.table("roots")
        if roots.rows + contents.table("edges").rows > MAX_ROWS or self._objects.rows > MAX_ROWS // 2:
            raise DumpError(f"{contents.path} has more objects or references than hprof can analyse")
        self.has_values = contents.record("options").get("private") is False
        self.node_count = self._objects.rows + 1
        self.given_names = GivenNames(self.node_count)
        self._use(Links(**self.kept.entry("links", lambda: self._link()._asdict(), is_early=True)))
        dropped = self._links.dropped
        self.root_kind: NDArray[np.int64] = np.delete(roots["kind"], dropped[dropped < roots.rows])

    @cached_property
    def types(self) -> list[Type]:
        """What `type` indexes. The first is node 0's, and the last stands for types that a cut dump lacks."""
        table = self._contents.table("types")
        listed = map(Type, table["name"], table["module"], table["address"].tolist())
        return [Type("(root)", "", 0), *listed, Type("(unknown)", "", 0)]

    @cached_property
    def same_type(self) -> NDArray[np.int64]:
        """For each type, the first one of the same name and module."""
        first: dict[tuple[str, str], int] = {}
        return np.array([first.setdefault(each[:2], row) for row, each in enumerate(self.types)])

    @cached_property
    def type(self) -> NDArray[Any]:
        return self.kept.array("type", self._read_types)

    @cached_property
    def flags(self) -> NDArray[Any]:
        return self.kept.array("flags", self._read_flags)

    @cached_property
    def address(self) -> Column:
        return Column(self._objects, "address")

    @cached_property
    def size(self) -> Column:
        """hprof's own objects count as 0 bytes."""
        flags = self.flags
        sizes = Column(self._objects, "size", lambda nodes: flags[nodes] & ObjectFlag.OWN != 0)
        if sizes.dtype.itemsize == 8:
            total = sum(for_batches(self.node_count, lambda batch: sizes[batch].sum(dtype=np.float64)))
            if total > _MAX_TOTAL_BYTES:
                raise DumpError(f"{self._contents.path} is damaged: its objects are larger than any memory")
        return sizes

    @cached_property
    def length(self) -> Column:
        return Column(self._objects, "length")

    @cached_property
    def refcount(self) -> Column:
        return Column(self._objects, "refcount")

    @cached_property
    def name(self) -> Column:
        """Each node's name, for `text`."""
        return Column(self._objects, "name")

    @cached_property
    def edge_name(self) -> NDArray[Any]:
        """Each edge's name, for `text`; for an item of a sequence, its index."""
        return self.kept.array("edge_name", lambda: self._links.names(self._contents))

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
        return rows_where(self.edge_count, lambda batch: self.edge_target[batch] == node)

    def index_of(self, addresses: ArrayLike) -> NDArray[np.int32]:
        """The node at each address, or 0. Ask for many at once: a call may read every node's address."""
        wanted = np.atleast_1d(np.asarray(addresses, np.uint64))
        rows = self._mentioned.find(wanted)
        nodes: NDArray[np.int32] = np.append(self._links.mentioned_node, np.int32(0))[rows]
        if (rows < 0).any():
            nodes[rows < 0] = self._search_for(wanted[rows < 0])
        return nodes

    def let_go(self, *columns: str) -> None:
        """Free a large dump's columns that will not be needed soon. They come back when asked for."""
        for column in columns if self.kept.keeps else ():
            vars(self).pop(column, None)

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

    @cached_property
    def _mentioned(self) -> RowIndex:
        return RowIndex(self._links.mentioned, aligned=True)

    def _link(self) -> Links:
        return link(self._contents, self.progress)

    def _use(self, links: Links) -> None:
        self._links, self.first_edge = links, links.first_edge
        self.edge_target, self.edge_kind, self.edge_count = links.target, links.kind, len(links.target)

    def _read_types(self) -> NDArray[Any]:
        unknown, index = len(self.types) - 1, RowIndex(self._contents.table("types")["id"])
        types = room.zeros(self.node_count, np.min_scalar_type(unknown))

        def types_of(ids: NDArray[Any]) -> NDArray[Any]:
            rows = index.find(ids)
            return np.where(rows < 0, unknown, rows + 1).astype(types.dtype)

        # Where the ids are short, it is quicker to look up every one that there can be.
        bits = 8 * self._objects.dtype("type").itemsize
        look_up = types_of(np.arange(1 << bits)).take if bits <= 16 else types_of
        for_batches(
            self._objects.rows,
            lambda batch: np.copyto(types[1:][batch], look_up(self._objects.part("type", batch))),
        )
        self._objects.release("type")
        return types

    def _read_flags(self) -> NDArray[np.uint8]:
        """No known flag is beyond the first byte."""
        flags = room.zeros(self.node_count, np.uint8)
        self._objects.decode("flags", 0, flags[1:])
        self._objects.release("flags")
        flags[0] = ObjectFlag.SYNTHETIC
        return flags

    def _search_for(self, wanted: NDArray[np.uint64]) -> NDArray[np.int32]:
        index, address = RowIndex(wanted, aligned=True), self.address

        def search(batch: slice) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
            rows = index.find(address[batch.start + 1 : batch.stop + 1])
            found = np.flatnonzero(rows >= 0)
            return rows[found], found + (batch.start + 1)

        nodes = np.zeros(len(wanted), np.int32)
        for rows, found in reversed(for_batches(self.node_count - 1, search)):
            nodes[rows[::-1]] = found[::-1]  # backwards, so that the first of equal addresses wins
        return nodes[index.find(wanted)]

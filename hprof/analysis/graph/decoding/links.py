"""Links each of a dump's references to the object that it leads to."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.decoding.addresses import Addresses
from hprof.analysis.graph.ranges import batches, for_batches, rows_where, threads_for
from hprof.analysis.storage import cores, room
from hprof.dumpfile.contents import Contents, Progress
from hprof.dumpfile.schema import EdgeKind
from hprof.errors import DumpError

_STAGE = "Linking objects"
# The columns of other tables that have the addresses of objects. They are looked up too, unless long.
_MENTIONS = {
    "types": ("address",),
    "owners": ("object",),
    "bounds": ("object",),
    "arrays": ("object",),
    "growths": ("object", "entry_key", "entry"),
    "hidden": ("object", "target"),
    "native_pointers": ("source",),
}
_MOST_MENTIONS = 1 << 20


class AddedEdges(NamedTuple):
    source: NDArray[np.int32]
    target: NDArray[np.int32]
    kind: NDArray[np.uint8]
    name: NDArray[Any]


class Links(NamedTuple):
    """The edges are the dump's roots and references, less those that are `dropped`, and with some added."""

    first_edge: NDArray[np.int32]
    target: NDArray[np.int32]
    kind: NDArray[np.uint8]
    dropped: NDArray[np.int32]  # the rows of those that lead to no object
    added_before: NDArray[np.int32]  # for each added edge, how many of the dump's come before it
    added_name: NDArray[Any]
    mentioned: NDArray[np.uint64]  # addresses from the other tables, and the node at each
    mentioned_node: NDArray[np.int32]

    def with_edges(self, edges: AddedEdges) -> "Links":
        """Each goes after its source's own. Only once, and this one must not be used afterwards."""
        source, target, kind, name = (column[np.argsort(edges.source, kind="stable")] for column in edges)
        places = self.first_edge[source + 1]
        _shift(self.first_edge, source + 1, 1)
        return self._replace(
            target=_inserted(self.target, places, target),
            kind=_inserted(self.kind, places, kind),
            added_before=places,
            added_name=name.astype(np.min_scalar_type(name.max())),
        )

    def names(self, contents: Contents) -> NDArray[Any]:
        """Each edge's name."""
        edges, of_roots = contents.table("edges"), contents.table("roots")["name"]
        widths = edges.dtype("name"), np.min_scalar_type(int(of_roots.max(initial=0))), self.added_name.dtype
        names = room.zeros(len(of_roots) + edges.rows, max(widths, key=lambda each: each.itemsize))
        names[: len(of_roots)] = of_roots
        for_batches(
            edges.rows, lambda batch: edges.decode("name", batch.start, names[len(of_roots) :][batch])
        )
        edges.release("name")
        return _inserted(_without(names, self.dropped), self.added_before, self.added_name)


def link(contents: Contents, progress: Progress) -> Links:
    objects, edges, roots = map(contents.table, ("objects", "edges", "roots"))
    progress(_STAGE, 0.0)
    addresses = Addresses(objects)
    first_edge, kind = room.zeros(objects.rows + 2, np.int32), room.zeros(roots.rows + edges.rows, np.uint8)
    jobs: tuple[Callable[[], None], ...] = (
        addresses.gather,
        lambda: _count_edges(contents, first_edge),
        lambda: _read_kinds(contents, kind),
    )
    cores.each(lambda job: job(), jobs, threads_for(objects.rows))
    progress(_STAGE, 0.3)
    addresses.place()
    progress(_STAGE, 0.6)
    target = room.zeros(len(kind), np.int32)
    addresses.find(roots["address"], target[: roots.rows])
    for_batches(
        edges.rows, lambda batch: addresses.find(edges.part("target", batch), target[roots.rows :][batch])
    )
    edges.release("target")
    tables = [table for table in map(contents.table, _MENTIONS) if table.rows <= _MOST_MENTIONS]
    mentioned = np.concatenate(
        [np.zeros(0, np.uint64), *(table.numbers(name) for table in tables for name in _MENTIONS[table.name])]
    )
    addresses.find(mentioned, mentioned_node := np.empty(len(mentioned), np.int32))
    target[first_edge[-1] :] = 0  # a cut dump may lack the objects that own its last edges
    dropped = rows_where(len(target), lambda batch: target[batch] == 0).astype(np.int32)
    _shift(first_edge, first_edge.searchsorted(dropped, "right"), -1)
    progress(_STAGE, 1.0)
    target, kind = _without(target, dropped), _without(kind, dropped)
    none_added = np.zeros(0, np.int32), np.zeros(0, np.uint8)
    return Links(first_edge, target, kind, dropped, *none_added, mentioned, mentioned_node)


def _count_edges(contents: Contents, first_edge: NDArray[np.int32]) -> None:
    """Objects whose edges a cut dump lacks get none."""
    objects, edges, roots = map(contents.table, ("objects", "edges", "roots"))
    limit, total = roots.rows + edges.rows, roots.rows
    first_edge[1] = total
    for batch in batches(objects.rows):
        counts = objects.part("edges", batch).astype(np.int64)
        if counts.max() > limit:  # so that no sum can overflow
            counts = np.minimum(counts, limit + 1)
        counts[0] += total
        ends = counts.cumsum(out=counts)
        total = min(int(ends[-1]), limit + 1)
        first_edge[2:][batch] = np.minimum(ends, limit) if total > limit else ends
    objects.release("edges")
    if contents.complete and total != limit:
        raise DumpError(f"{contents.path} is damaged: its objects and references don't add up")


def _read_kinds(contents: Contents, kinds: NDArray[np.uint8]) -> None:
    edges = contents.table("edges")
    for batch in batches(edges.rows):
        edges.decode("kind", batch.start, some := kinds[len(kinds) - edges.rows :][batch])
        if (is_new := some & EdgeKind.MASK > EdgeKind.WEAK).any():
            some[is_new] &= 0xFF ^ EdgeKind.MASK  # a later version's kinds count as internal
    edges.release("kind")


def _counts_before(rows: NDArray[Any], batch: slice) -> list[int]:
    """How many of the `rows`, which are in order, come before the batch's start and before its stop."""
    return list(rows.searchsorted(np.array([batch.start, batch.stop], rows.dtype)).tolist())


def _shift(first_edge: NDArray[np.int32], starts: NDArray[Any], step: int) -> None:
    """For each of the `starts`, which are in order, add `step` from there on."""
    for batch in batches(len(first_edge) if len(starts) else 0):
        before, stop = _counts_before(starts, batch)
        if stop:
            lengths = np.diff(starts[before:stop], prepend=batch.start, append=batch.stop)
            first_edge[batch] += np.repeat(np.arange(before, stop + 1, dtype=np.int32) * step, lengths)


def _without(values: NDArray[Any], rows: NDArray[np.int32]) -> NDArray[Any]:
    """Moves the others up, in place. The `rows` are in order."""
    for batch in batches(len(values) if len(rows) else 0):
        before, stop = _counts_before(rows, batch)
        if stop:
            some = (
                np.delete(values[batch], rows[before:stop] - batch.start) if stop > before else values[batch]
            )
            values[batch.start - before : batch.stop - stop] = some
    return values[: len(values) - len(rows)]


def _inserted(values: NDArray[Any], places: NDArray[np.int32], added: NDArray[Any]) -> NDArray[Any]:
    """As `np.insert`, for places that are in order, with no other array as long as the result."""
    if not len(places):
        return values
    result = room.zeros(len(values) + len(added), values.dtype)
    for batch in batches(len(values) + 1):
        before, stop = _counts_before(places, batch)
        some = values[batch]
        if stop > before:
            some = np.insert(some, places[before:stop] - batch.start, added[before:stop])
        result[batch.start + before :][: len(some)] = some
    return result

"""Small views that alone keep a large buffer alive, by the dump's table `arrays`."""

from collections.abc import Iterator, Mapping

import numpy as np

import hprof

from . import thresholds
from .survey import Array, Edge, Piece, Survey, counted, rows_by, sums

_CHANGES = {
    "tensor": "`view.clone()`",
    "memoryview": "`bytes(view)`",
    "array": "`view.copy()`",
}


def views(survey: Survey) -> Iterator[Piece]:
    heap, table = survey.heap, survey.heap.table("arrays")
    is_small = (table["base"] != 0) & (table["bytes"] <= table["base_bytes"] * thresholds.MOST_VIEWED_SHARE)
    bases, first = np.unique(table["base"][is_small], return_index=True)
    base_bytes = table["base_bytes"][is_small][first]
    if base_bytes.sum(dtype=np.float64) < survey.least or not table["bytes"].any():  # older dumps lack these
        return
    buffer = np.where(table["base"] != 0, table["base"], table["storage"])
    rows = np.flatnonzero(np.isin(buffer, bases) & (table["node"] > 0))
    nodes, base_of, count = table["node"][rows], bases.searchsorted(buffer[rows]), len(bases)
    is_tensor = table["storage"][rows] != 0
    is_direct, base_nodes, is_only_viewed = _holders(heap, nodes, bases)
    # torch keeps the Python object of a view's base, though no variable leads to it.
    is_direct &= heap.column("rooted", nodes)
    is_only_viewed[base_of[is_tensor]] = True
    viewed = sums(base_of, table["bytes"][rows] * is_direct, count)
    untouched = heap.column("untouched", base_nodes) + sums(base_of, heap.column("untouched", nodes), count)
    is_wasted = is_only_viewed & (viewed <= base_bytes * thresholds.MOST_VIEWED_SHARE)
    savings = np.maximum(base_bytes - untouched - viewed, 0) * is_wasted
    # Only a sampled buffer is known to be untouched, but one that is larger than the process must be.
    savings[savings > (heap.record("process").get("rss_bytes") or np.inf)] = 0
    # A base counts once, for the first of its views.
    kept = np.flatnonzero(is_direct & (savings[base_of] > 0))
    leaders = kept[np.unique(base_of[kept], return_index=True)[1]]
    for some in rows_by(heap.column("group", nodes[leaders]), savings[base_of[leaders]], survey.least):
        own = base_of[leaders[some]]
        every = kept[np.isin(base_of[kept], own)]
        kind = heap.column("type", nodes[every[:1]])[0]
        kind = "tensor" if is_tensor[every[0]] else kind if kind == "memoryview" else "array"
        share = viewed[own].sum() / base_bytes[own].sum(dtype=np.float64)
        yield _piece(survey, nodes[every], kind, len(own), share, savings[own].sum(), base_nodes[own])


def _holders(heap: hprof.Inspection, nodes: Array, bases: Array) -> tuple[Array, Array, Array]:
    """Which views something other than a view refers to; each base's node; and which only views refer to."""
    targets = _strong(heap.references(nodes, thresholds.LEAST_ITEMS))
    buffers = np.unique(targets[heap.column("type", targets) == "managedbuffer"])
    targets = np.concatenate([targets, _strong(heap.references(buffers))])
    held, counts = np.unique(targets, return_counts=True)
    is_explained = heap.column("refcount", held) == counts
    ids = heap.column("id", held)
    is_base = np.isin(ids, bases)
    base_nodes, is_only_viewed = np.zeros(len(bases), np.intp), np.zeros(len(bases), np.bool_)
    base_nodes[bases.searchsorted(ids[is_base])] = held[is_base]
    is_only_viewed[bases.searchsorted(ids[is_base])] = is_explained[is_base]
    return ~np.isin(nodes, held[is_explained]), base_nodes, is_only_viewed


def _strong(references: Mapping[str, Array]) -> Array:
    targets: Array = references["target"][references["kind"] < Edge.TYPE]
    return targets


def _piece(
    survey: Survey, nodes: Array, kind: str, count: int, share: float, saving: float, bases: Array
) -> Piece:
    heap = survey.heap
    part = f"{share:.0%}" if share >= 0.01 else "under 1%"
    buffers = "a buffer" if count == 1 else counted(count, "buffer")
    groups = len(np.unique(heap.column("group", nodes)))
    place = heap.place(nodes) + " and elsewhere" * (groups > 1)
    finding = (
        f"the {kind} {place} is a view of {part} of a buffer, and keeps all of it"
        if len(nodes) == 1
        else f"{len(nodes):,} {kind}s in {place} are views of {part} of {buffers}, and keep all of that"
    )
    change = f"Keep a copy of the part that is needed: {_CHANGES[kind]}."
    if not heap.record("sampling").get("interval"):
        change += " That saves less if parts of the buffer were never written to."
    return survey.piece("view", saving, nodes, finding, change, bases[bases > 0])

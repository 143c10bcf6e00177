"""Kernels over contiguous arrays. Each checks its arguments, and raises ValueError for a wrong one."""

from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import NDArray

_Bytes: TypeAlias = bytes | memoryview
_Array: TypeAlias = NDArray[Any]
_Graph: TypeAlias = tuple[_Array, _Array, _Array]  # first_edge, edge_target, edge_kind
_Index: TypeAlias = tuple[_Array, _Array, int, int]  # keys, slots, seed, shift

def check(data: _Bytes, coding: int, rows: int, /) -> int:
    """Check that `data` is exactly `rows` numbers, and return them all or-ed together."""

def check_addresses(data: _Bytes, rows: int, /) -> int:
    """The same, but faster, and it returns 0."""

def decode(source: bytearray | int, chunks: _Array, wanted: int | _Array, out: _Array, /) -> int:
    """Fill `out` from a first row on, or with some rows in ascending order. `source` may be a descriptor."""

def check_text(data: _Bytes, rows: int, /) -> int: ...
def decode_text(data: _Bytes, rows: int, /) -> list[str]: ...
def index_build(index: _Index, /) -> int:
    """Fill the slots, which start as zeros."""

def index_find(index: _Index, wanted: _Array, out: _Array, /) -> int:
    """Find the row of each wanted key, or -1."""

def addresses_new(seed: int, /) -> object: ...
def addresses_add(known: object, addresses: _Array, /) -> int: ...
def addresses_rank(known: object, /) -> int:
    """End the adding, and return the number of distinct addresses: the length of `nodes`."""

def addresses_place(known: object, nodes: _Array, addresses: _Array, first_node: int, /) -> int: ...
def addresses_find(known: object, nodes: _Array, wanted: _Array, out: _Array, /) -> int:
    """Find the node that was placed at each wanted address, or 0."""

def claim(graph: _Graph, reach: _Array, mark: int, seeds: _Array, /) -> int:
    """Mark what the seeds reach among nodes whose `reach` is 255, and clear the seeds that others reach."""

def components(graph: _Graph, out: _Array, /) -> int:
    """Give each node a number that only the nodes share which it reaches and which reach it."""

def explain_counts(graph: _Graph, sources: _Array, counts: _Array, /) -> int:
    """Take from each node's count, down to 0, the references that hold one and are from the `sources`."""

def mark_twigs(graph: _Graph, reach: _Array, entries: _Array, out: _Array, /) -> int:
    """Copy `reach` with the twigs marked, which speeds up the two searches."""

def tally(
    groups: _Array,
    types: _Array,
    flags: _Array,
    amounts: _Array,
    first_cell: _Array,
    column: _Array,
    skipped: int,
    totals: _Array,
    /,
) -> int:
    """Add each node without a `skipped` flag to the pair of totals at `first_cell[group] + column[type]`."""

def crossings(
    stretch: tuple[int, int, _Array, _Array],  # its first edge, the source of that, and its targets and kinds
    first_edge: _Array,
    parent_edge: _Array,
    group: _Array,
    part_of_group: _Array,
    out: _Array,
    /,
) -> int:
    """List and count the edges that lead into a part from outside it, but are not on their target's path."""

def path_edges(first_edge: _Array, parent_edge: _Array, node: int, out: _Array, /) -> int:
    """Count the edges from `node` up to the root, and store as many as `out` holds."""

def dominators(
    graph: _Graph, reach: _Array, entries: _Array, zeros: Callable[[int], _Array], out: _Array, /
) -> int: ...
def subtree_sums(parent: _Array, sums: _Array, /) -> int:
    """Add each node's value to all of its ancestors, in place."""

def preorder(parent: _Array, out: _Array, /) -> int:
    """List the nodes depth first, and return their number."""

def outermost(parent: _Array, group: _Array, group_count: int, out: _Array, /) -> int: ...
def cheapest_paths(graph: _Graph, reach: _Array, entries: _Array, cost: _Array, out: _Array, /) -> int:
    """Find the last edge of the cheapest path to each node, or -1. Each edge's `cost` is a byte."""

def group_paths(
    graph: _Graph,
    edge_name: _Array,
    type: _Array,
    reach: _Array,
    entries: _Array,
    cost: _Array,
    parent_edge: _Array,
    group: _Array,
    table: _Array,
    /,
) -> int:
    """Fill in each node's `group` and the `table` of groups, and return their number.

    A node that an edge of no cost leads to is part of that edge's source: in its group, and not counted.
    """

def cheapest_tree(source: _Array, target: _Array, cost: _Array, out: _Array, /) -> int:
    """Give each node one edge into it, or -1, so that they make no cycle and cost the least in all."""

"""Where two heaps differ, by the path to the owner."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hprof.analysis.owners.accumulation import Accumulation
from hprof.analysis.owners.holder_path import HolderPath, holder_path
from hprof.analysis.owners.owner_sets import OwnerSet
from hprof.analysis.owners.ownership import ENTRY, Ownership

_LEAST_CHANGE = 16 << 10
_LEAST_SHARE = 0.002  # of the larger heap


class Change(NamedTuple):
    """An owner, as it was and as it is; None where there is none. `bytes` leaves out changes further down."""

    old: OwnerSet | None
    new: OwnerSet | None
    bytes: int


def owner_changes(old: Ownership, new: Ownership) -> list[Change]:
    """Follows both trees down to where a change spreads over many objects. The most growth comes first."""
    least = max(_LEAST_CHANGE, int(max(old.bytes[0], new.bytes[0]) * _LEAST_SHARE))
    changes: list[Change] = []
    for pair in _pairs(OwnerSet.root(old), OwnerSet.root(new), least):
        _explore(pair[0], pair[1], least, changes)
    return sorted(changes, key=lambda change: -change.bytes)


def entry_count(owners: OwnerSet | None) -> int:
    """How many entries the set's containers have; or if it has none, how many objects it is."""
    if owners is None:
        return 0
    length = int(owners.tree.graph.length[owners.tree.members(owners.groups)].sum(dtype=np.uint64))
    return length if owners.kind != ENTRY or owners.count == 1 else owners.count


def path_of_change(change: Change) -> HolderPath:
    """The path of a change is that of its larger side."""
    owners = max(filter(None, (change.new, change.old)), key=_bytes)
    return holder_path(Accumulation(owners, abs(change.bytes)))


def _explore(old: OwnerSet | None, new: OwnerSet | None, least: int, changes: list[Change]) -> int:
    """Returns the bytes that changes were listed for."""
    change, listed = _bytes(new) - _bytes(old), 0
    for pair in _pairs(old, new, least):
        if not max(filter(None, pair), key=_bytes).is_spread_out():
            listed += _explore(pair[0], pair[1], least, changes)
    if abs(change - listed) < least:
        return listed
    changes.append(Change(old, new, change - listed))
    return change


def _pairs(old: OwnerSet | None, new: OwnerSet | None, least: int) -> Iterator[list[OwnerSet | None]]:
    """The children of both that have the same step. Those that are small on both sides can't differ much."""
    pairs: dict[object, list[OwnerSet | None]] = defaultdict(lambda: [None, None])
    for side, owners in enumerate((old, new)):
        for child in owners.children(least / 8) if owners else ():
            pairs[_key(child)][side] = child
    return (
        pair
        for pair in pairs.values()
        if max(map(_bytes, pair)) >= least and _bytes(pair[0]) != _bytes(pair[1])
    )


def _key(owners: OwnerSet) -> object:
    graph, name = owners.tree.graph, owners.name
    return (
        owners.kind,
        name if owners.kind == ENTRY else graph.text(name),
        graph.types[graph.type[owners.node]][:2],
    )


def _bytes(owners: OwnerSet | None) -> int:
    return owners.bytes if owners else 0

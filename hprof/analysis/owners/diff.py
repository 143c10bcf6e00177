"""Where two heaps differ, by the path to the owner."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hprof.analysis.owners.accumulation import Pile
from hprof.analysis.owners.holder_path import Description, describe
from hprof.analysis.owners.owner_sets import Branch
from hprof.analysis.owners.ownership import ENTRY, Ownership

_LEAST_CHANGE = 16 << 10
_LEAST_SHARE = 0.002  # of the larger heap


class Change(NamedTuple):
    """An owner, as it was and as it is; None where there is none. `bytes` leaves out changes further down."""

    old: Branch | None
    new: Branch | None
    bytes: int


def owner_changes(old: Ownership, new: Ownership) -> list[Change]:
    """Follows both trees down to where a change spreads over many objects. The most growth comes first."""
    least = max(_LEAST_CHANGE, int(max(old.bytes[0], new.bytes[0]) * _LEAST_SHARE))
    changes: list[Change] = []
    for pair in _pairs(Branch.root(old), Branch.root(new), least):
        _explore(pair[0], pair[1], least, changes)
    return sorted(changes, key=lambda change: -change.bytes)


def entries(branch: Branch | None) -> int:
    """How many entries a branch's containers have; or if it has none, how many objects it is."""
    if branch is None:
        return 0
    length = int(branch.tree.graph.length[branch.tree.members(branch.groups)].sum(dtype=np.uint64))
    return length if branch.kind != ENTRY or branch.count == 1 else branch.count


def describe_change(change: Change) -> Description:
    """Tell a change by its larger side."""
    branch = max(filter(None, (change.new, change.old)), key=_bytes)
    return describe(Pile(branch, abs(change.bytes)))


def _explore(old: Branch | None, new: Branch | None, least: int, changes: list[Change]) -> int:
    """Returns the bytes that changes were listed for."""
    change, listed = _bytes(new) - _bytes(old), 0
    for pair in _pairs(old, new, least):
        if not max(filter(None, pair), key=_bytes).is_crowd():
            listed += _explore(pair[0], pair[1], least, changes)
    if abs(change - listed) < least:
        return listed
    changes.append(Change(old, new, change - listed))
    return change


def _pairs(old: Branch | None, new: Branch | None, least: int) -> Iterator[list[Branch | None]]:
    """The children of both that have the same step. Those that are small on both sides can't differ much."""
    pairs: dict[object, list[Branch | None]] = defaultdict(lambda: [None, None])
    for side, branch in enumerate((old, new)):
        for child in branch.children(least / 8) if branch else ():
            pairs[_key(child)][side] = child
    return (
        pair
        for pair in pairs.values()
        if max(map(_bytes, pair)) >= least and _bytes(pair[0]) != _bytes(pair[1])
    )


def _key(branch: Branch) -> object:
    graph, name = branch.tree.graph, branch.name
    return (
        branch.kind,
        name if branch.kind == ENTRY else graph.text(name),
        graph.types[graph.type[branch.node]][:2],
    )


def _bytes(branch: Branch | None) -> int:
    return branch.bytes if branch else 0

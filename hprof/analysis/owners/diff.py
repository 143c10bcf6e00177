"""Where two heaps differ, by the path to the owner and by type."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.noise import is_beyond_chance
from hprof.analysis.graph.trees import subtree_sums
from hprof.analysis.owners.accumulation import Accumulation
from hprof.analysis.owners.holder_path import HolderPath, holder_path
from hprof.analysis.owners.owner_sets import OwnerSet
from hprof.analysis.owners.ownership import ENTRY, Ownership
from hprof.dumpfile.schema import ObjectFlag

# The least change that is followed is a share of the larger heap, within these bounds.
_LEAST_SHARE = 0.002
_LEAST_CHANGE = (16 << 10, 1 << 20)
# The number of entries bears out a change in bytes if it accounts for this share of it.
_BORNE_OUT_SHARE = 0.5
_VARIANCE_UNIT = 1 << 20  # sums along a tree are of whole numbers

Noise = NDArray[np.float64]  # for each sample of a dump, the variance that it adds to a difference


class Change(NamedTuple):
    """An owner, as it was and as it is; None where there is none. `bytes` leaves out changes further down."""

    old: OwnerSet | None
    new: OwnerSet | None
    bytes: int


def owner_changes(old: Ownership, new: Ownership, noise: tuple[Noise, Noise]) -> list[Change]:
    """Follows both trees down to where a change spreads over many objects. The most growth comes first."""
    search = _Search(old, new, noise)
    for before, after in _pairs(OwnerSet.root(old), OwnerSet.root(new), search.least):
        search.explore(before, after)
    return sorted(search.changes, key=lambda change: -change.bytes)


def variance_by_type(tree: Ownership, noise: Noise) -> Counter[tuple[str, str]]:
    """By name and module. Only objects that were found by sampling make a type's size an estimate."""
    graph, owners = tree.graph, tree.blocks.owner
    sums = np.bincount(graph.type[owners], noise * (graph.flags[owners] & ObjectFlag.SAMPLED_ONLY != 0))
    variances: Counter[tuple[str, str]] = Counter()
    for row in np.flatnonzero(sums):
        variances[graph.types[row][:2]] += round(sums[row])
    return variances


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


class _Search:
    def __init__(self, old: Ownership, new: Ownership, noise: tuple[Noise, Noise]) -> None:
        self.least = int(np.clip(max(old.bytes[0], new.bytes[0]) * _LEAST_SHARE, *_LEAST_CHANGE))
        self.changes: list[Change] = []
        self._variances = _variance_by_group(old, noise[0]), _variance_by_group(new, noise[1])

    def explore(self, old: OwnerSet | None, new: OwnerSet | None) -> tuple[int, int]:
        """Returns the bytes that changes were listed for, and their variance."""
        change = _bytes(new) - _bytes(old)
        variance = _VARIANCE_UNIT * sum(
            int(by_group[owners.groups].sum())
            for owners, by_group in zip((old, new), self._variances, strict=True)
            if owners
        )
        listed = listed_variance = 0
        for pair in _pairs(old, new, self.least):
            if not max(filter(None, pair), key=_bytes).is_spread_out():
                below, below_variance = self.explore(pair[0], pair[1])
                listed, listed_variance = listed + below, listed_variance + below_variance
        rest = Change(old, new, change - listed)
        error = max(variance - listed_variance, 0) ** 0.5
        if abs(rest.bytes) < self.least or not (is_beyond_chance(rest.bytes, error) or _is_borne_out(rest)):
            return listed, listed_variance
        self.changes.append(rest)
        return change, variance


def _variance_by_group(tree: Ownership, noise: Noise) -> NDArray[np.uint64]:
    """Of each group with all below it. Only blocks that no object's own size includes are estimates."""
    blocks = tree.blocks
    is_sampled = tree.graph.flags[blocks.owner] & ObjectFlag.SAMPLED_ONLY != 0
    is_estimate = (blocks.owner > 0) & (is_sampled | ~blocks.counted)
    own = np.bincount(tree.group[blocks.owner], noise * is_estimate, len(tree)) / _VARIANCE_UNIT
    return subtree_sums(tree.parent, own.clip(0, 2.0**62 / len(tree)).astype(np.int64)).astype(np.uint64)


def _is_borne_out(change: Change) -> bool:
    """Whether a container's entries, which are counted and not sampled, changed as its bytes did."""
    larger = max(filter(None, (change.old, change.new)), key=_bytes)
    before, after = entry_count(change.old), entry_count(change.new)
    expected = larger.bytes * (after - before) / max(before, after, 1)
    return larger.kind != ENTRY and expected / change.bytes >= _BORNE_OUT_SHARE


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

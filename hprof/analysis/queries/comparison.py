"""What changed between two dumps. The text, the JSON and the page of `hprof diff` only render this."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.allocations.line_changes import LineChange, Side, homes_of, line_changes
from hprof.analysis.allocations.noise import SampledSide, is_beyond_chance
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.owners.diff import (
    Change,
    Noise,
    entry_count,
    owner_changes,
    path_of_change,
    variance_by_type,
)

MOST_CHANGES = 100
_MOST_WITNESSES = 20  # each owner that may bear out a line costs a pass over the tree

T = TypeVar("T")


class OwnerChange(NamedTuple):
    kind: str
    path: list[str]
    holder_step: int
    old_count: int
    new_count: int
    old_bytes: int
    new_bytes: int
    growth_bytes: int


class TypeChange(NamedTuple):
    name: str
    module: str
    old_count: int
    new_count: int
    old_bytes: int
    new_bytes: int
    growth_bytes: int


@dataclass(frozen=True)
class Comparison:
    """Each list has the most growth first. Only `lines` has rows that did not change."""

    owners: list[OwnerChange]
    types: list[TypeChange]
    lines: list[LineChange]


def compare(old: FileAnalysis, new: FileAnalysis, profiles: tuple[Profile, Profile]) -> Comparison:
    """`profiles` are those of the two files, perhaps filtered."""
    samples = SampledSide(old.blocks, new.blocks), SampledSide(new.blocks, old.blocks)
    noise = samples[0].noise, samples[1].noise
    has_graphs = old.contents.has_graph and new.contents.has_graph
    types = _types(old, new, noise) if has_graphs else []
    changes = owner_changes(old.tree, new.tree, noise) if has_graphs else []
    lines = line_changes(
        Side(profiles[0], samples[0], _owner_change_by_sample(old, changes, -1), homes_of(old.contents)),
        Side(profiles[1], samples[1], _owner_change_by_sample(new, changes, 1), homes_of(new.contents)),
        new.user_code,
    )
    owners = [_owner(change) for change in leading(changes, MOST_CHANGES, lambda change: change.bytes)]
    return Comparison(owners, types, lines)


def leading(rows: Sequence[T], most: int, growth: Callable[[T], int]) -> list[T]:
    """Cuts a list that has the most growth first, and keeps its order. Rows without a change are left out.

    What shrank never crowds out what grew, however large it is: it is sure of only a quarter of the room.
    """
    grew, shrank = [row for row in rows if growth(row) > 0], [row for row in rows if growth(row) < 0]
    grew = grew[: most - min(len(shrank), most // 4)]
    return grew + shrank[max(len(grew) + len(shrank) - most, 0) :]


def _owner(change: Change) -> OwnerChange:
    holder, _, path, holder_step, _ = path_of_change(change)
    old_bytes = max(change.old.bytes if change.old else 0, -change.bytes)
    counts = entry_count(change.old), entry_count(change.new)
    sizes = old_bytes, old_bytes + change.bytes, change.bytes
    return OwnerChange(holder.tree.kind(holder.node), path, holder_step, *counts, *sizes)


def _owner_change_by_sample(analysis: FileAnalysis, changes: list[Change], sign: int) -> NDArray[np.float64]:
    """How much each sample's owner gained by the new dump (`sign` 1), or lost since the old one (-1)."""
    blocks = analysis.blocks
    amounts = np.zeros(len(blocks.owner))
    for change in changes[::sign][:_MOST_WITNESSES]:
        if owners := change.new if sign > 0 else change.old:
            is_below = owners.tree.subtrees(owners.groups)[owners.tree.group[blocks.owner]]
            amounts = np.maximum(amounts, is_below * float(sign * change.bytes))
    return amounts


def _types(old: FileAnalysis, new: FileAnalysis, noise: tuple[Noise, Noise]) -> list[TypeChange]:
    sides: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(lambda: [(0, 0), (0, 0)])
    for side, analysis in enumerate((old, new)):
        for each in analysis.types:
            sides[each.name, each.module][side] = each.objects, each.bytes
    variances = variance_by_type(old.tree, noise[0]) + variance_by_type(new.tree, noise[1])
    changes = (
        TypeChange(*key, old_count, new_count, before, after, after - before)
        for key, ((old_count, before), (new_count, after)) in sides.items()
        if is_beyond_chance(after - before, variances[key] ** 0.5, len(variances))
    )
    return sorted(changes, key=lambda change: -change.growth_bytes)

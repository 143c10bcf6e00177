"""How unlikely each pointer is to be the one that owns its target.

Memory is not cleared between uses, so padding and spare room are full of old pointers. A real field
leads to the same kind of block in every structure that has it. An old pointer leads anywhere.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.native import thresholds
from hprof.analysis.allocations.native.pointers import Pointers
from hprof.dumpfile.schema import PointerFlag


def is_credible(pointers: Pointers) -> NDArray[np.bool_]:
    """A pointer to the inside of a block needs more to speak for it than that it lands there."""
    inset, field = pointers.inset, _fields(pointers)
    credible: NDArray[np.bool_] = inset == 0
    credible |= (inset <= thresholds.SHALLOW_BYTES) & (
        _share(_numbered(field, inset // 8), field) >= thresholds.LEAST_AGREEMENT
    )
    credible |= pointers.flags & PointerFlag.HAS_LENGTH != 0
    rest = np.flatnonzero(~credible)
    target = pointers.target[rest]
    place = _numbered(pointers.kind[target], inset[rest])
    credible[rest] = _targets_of_each(place, target) >= np.maximum(
        np.bincount(pointers.kind)[pointers.kind[target]] * thresholds.LEAST_AGREEMENT, thresholds.LEAST_ALIKE
    )
    return credible


def doubt(pointers: Pointers) -> NDArray[np.float32]:
    """In bits. An object's own pointer to the start of a block has none."""
    inset, field = pointers.inset, _fields(pointers)
    target_kind = np.where(pointers.is_structure, pointers.kind + 1, 0)[pointers.target]
    pattern = _numbered(field, target_kind, np.minimum(inset, thresholds.SHALLOW_BYTES + 1))
    alike = _targets_of_each(pattern, pointers.target).clip(1, thresholds.ENOUGH_ALIKE).astype(np.float32)
    bits: NDArray[np.float32] = 1 + np.log2(thresholds.ENOUGH_ALIKE / alike)
    least = np.where(pointers.has_class, 0, thresholds.LEAST_AGREEMENT_BY_SIZE).astype(np.float32)
    least[0] = 1  # global variables have no two fields alike
    bits -= np.log2(np.maximum(_share(pattern, field), least[pointers.source]))
    bits[(inset == 0) & (pointers.flags & PointerFlag.HAS_LENGTH != 0)] *= thresholds.LEFT_BY_LENGTH
    counted = _counted_references(pointers)
    bits[counted] = bits[counted].clip(max=thresholds.MOST_DOUBT_IF_COUNTED)
    is_own = pointers.flags & (PointerFlag.OBJECT | PointerFlag.INDIRECT) == PointerFlag.OBJECT
    bits[is_own & (inset == 0)] = 0
    bits[inset > 0] += thresholds.INTERIOR_DOUBT
    bits[inset > thresholds.SHALLOW_BYTES] += thresholds.DEEP_DOUBT
    bits[pointers.flags & PointerFlag.NUMBER != 0] += thresholds.NUMBER_DOUBT
    return bits


def doubt_of_rare(pointers: Pointers, doubt_of_way: NDArray[Any]) -> NDArray[np.float32]:
    """For each node, the further doubt of those of its pointers that have too few like them to judge by."""
    bits: NDArray[np.float32] = (doubt_of_way * thresholds.SHARE_OF_WAY).astype(np.float32)
    bits = bits.clip(0, thresholds.MOST_DOUBT_OF_WAY)
    room = (pointers.size / thresholds.FEW_BYTES).clip(1, 2**thresholds.MOST_DOUBLINGS)
    bits[: len(room)] += np.log2(room) * ~pointers.has_class[: len(room)]
    return bits


def _counted_references(pointers: Pointers) -> NDArray[np.intp]:
    """The pointers to the counts of C++'s `shared_ptr`s, and from there to what is counted.

    A `shared_ptr` is two words. The second leads to a block with a class, which has the count. The first
    leads into that block, or else to the same place as that block does.
    """
    source, target, is_exact = pointers.source, pointers.target, pointers.inset == 0
    is_next = (np.diff(source) == 0) & (np.diff(pointers.offset) == 8)
    second = np.flatnonzero(is_next & is_exact[1:] & pointers.has_class[target[1:]]) + 1
    count, counted = target[second], target[second - 1]
    onward = source.searchsorted(count).clip(max=len(source) - 1)
    is_apart = (source[onward] == count) & (target[onward] == counted)
    return np.concatenate([second[is_apart | (count == counted)], onward[is_apart]])


def _fields(pointers: Pointers) -> NDArray[np.int32]:
    """One number for each place in the structures of a kind, and one for all places in its arrays."""
    source = pointers.source
    return _numbered(pointers.kind[source], pointers.offset * pointers.is_structure[source])


def _share(part: NDArray[np.int32], whole: NDArray[np.int32]) -> NDArray[np.float32]:
    """For each pointer, how much of its whole its part is."""
    share: NDArray[np.float32] = np.bincount(part).astype(np.float32)[part]
    share /= np.bincount(whole).astype(np.float32)[whole]
    return share


def _numbered(*columns: NDArray[Any]) -> NDArray[np.int32]:
    """A small number for each distinct row. Every value is below 2**31."""
    numbers = columns[0]
    for column in columns[1:]:
        numbers = np.unique(numbers.astype(np.int64) << 31 | column, return_inverse=True)[1]
    return numbers.astype(np.int32)


def _targets_of_each(group: NDArray[np.int32], target: NDArray[np.int32]) -> NDArray[np.intp]:
    """For each pointer, how many different blocks its group leads to."""
    pairs = np.sort(group.astype(np.int64) << 31 | target)
    counts: NDArray[np.intp] = np.bincount(pairs[np.diff(pairs, prepend=-1) != 0] >> 31)[group]
    return counts

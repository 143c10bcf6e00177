"""Containers that are mostly empty: many that are unused, tables that were emptied, and lists of None."""

from collections.abc import Iterator

import numpy as np

from . import thresholds
from .survey import Array, Piece, Sample, Survey, block, is_one, sums, total

_DICTS, _SETS = ("dict", "collections.defaultdict", "collections.Counter"), ("set",)
_OTHERS = ("list", "collections.deque", "collections.OrderedDict")
_DICT_BYTES, _SET_BYTES, _INT_BYTES = 96, 216, 32


def mostly_empty(survey: Survey) -> Iterator[Piece]:
    for whole in survey.groups(*_DICTS, *_SETS, *_OTHERS):
        lengths = survey.heap.column("length", whole.nodes)
        yield from _unused(survey, whole, lengths)
        if whole.type in (*_DICTS, *_SETS):
            yield from _emptied(survey, whole, lengths)
        if whole.type == "list" and survey.has_all_items:
            yield from _sparse(survey, whole, lengths)


def _unused(survey: Survey, whole: Sample, lengths: Array) -> Iterator[Piece]:
    empty = whole.where((lengths == 0) & (survey.heap.column("refcount", whole.nodes) == 1))
    if empty.weight.sum() >= max(whole.weight.sum() * thresholds.LEAST_EMPTY_SHARE, thresholds.LEAST_RECORDS):
        finding = f"{survey.the(empty, whole, _name(whole))} are empty"
        change = f"Store `None` there, and make the {_name(whole)} when it gets its first entry."
        yield survey.piece("empty", block(empty.size) @ empty.weight, empty.nodes, finding, change)


def _emptied(survey: Survey, whole: Sample, lengths: Array) -> Iterator[Piece]:
    needed = _set_bytes(lengths) if whole.type in _SETS else _dict_bytes(lengths)
    is_slack = whole.size >= needed * thresholds.LEAST_SLACK * (2 if whole.type in _SETS else 1)
    if is_slack.any():
        slack, name = whole.where(is_slack), _name(whole)
        entries = f"{total(lengths[is_slack], slack)} entries"
        finding = (
            f"{survey.the(slack, whole, name)} {'has' if is_one(slack) else 'have'} {entries}, "
            "and the room for many more that were removed"
        )
        copy = f"{name}(old)" if name != "defaultdict" else "old.copy()"
        change = f"A {name} does not shrink. After removing entries, replace it with a copy: `{copy}`."
        yield survey.piece(
            "empty", (slack.size - needed[is_slack]) @ slack.weight, slack.nodes, finding, change
        )


def _sparse(survey: Survey, whole: Sample, lengths: Array) -> Iterator[Piece]:
    is_long = lengths >= thresholds.LEAST_ITEMS
    sample, lengths = whole.where(is_long), lengths[is_long]
    items, source = survey.items(sample)
    is_used, count = survey.heap.column("type", items) != "NoneType", len(sample.nodes)
    used = sums(source, is_used, count) / np.maximum(sums(source, np.ones(len(items)), count), 1)
    entries = (used * lengths).round().astype(np.int64)
    savings = sample.size - _dict_bytes(entries) - (_INT_BYTES + survey.extra_header_bytes) * entries
    is_sparse = savings >= sample.size / 2
    # A list that is filled from its start, or not at all yet, is a buffer.
    has_gap = (is_used[1:] & ~is_used[:-1] & (source[1:] == source[:-1]) & is_sparse[source[1:]]).any()
    if has_gap:
        sparse = sample.where(is_sparse)
        share = 1 - entries[is_sparse] @ sparse.weight / (lengths[is_sparse] @ sparse.weight)
        verb = "is" if is_one(sparse) else "are"
        finding = f"{survey.the(sparse, whole, 'list')} {verb} {min(share, 0.99):.0%} `None`"
        change = "Keep the other items in a dict, by their index."
        yield survey.piece("empty", savings[is_sparse] @ sparse.weight, sparse.nodes, finding, change)


def _name(sample: Sample) -> str:
    return sample.type.rpartition(".")[2]


def _slots_for(entries: Array) -> Array:
    slots: Array = 2 ** np.ceil(np.log2(np.maximum(entries, 8)))
    return slots


def _dict_bytes(entries: Array) -> Array:
    """Two thirds of the slots have room for an entry of three words."""
    slots = _slots_for(entries * 1.5)
    amounts: Array = _DICT_BYTES + slots * (16 + np.select([slots <= 2**7, slots <= 2**15], [1, 2], 4))
    return amounts


def _set_bytes(entries: Array) -> Array:
    amounts: Array = _SET_BYTES + 16 * _slots_for(entries * 2 + 1) * (entries > 4)
    return amounts

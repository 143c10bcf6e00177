"""Strings and bytes that are copies of one another, by the dump's table `duplicates`."""

from collections.abc import Iterator

import numpy as np

import hprof

from . import thresholds
from .survey import Array, Piece, Survey, block, counted, rows_by

_UNCHECKED, _REFUTED = 1, 2


class Copies:
    """The sampled strings and bytes. Each stands for `weight` objects. Only a last copy has no twin."""

    def __init__(self, heap: hprof.Inspection) -> None:
        self._heap, table = heap, heap.table("duplicates")
        self.nodes, self.twin, self.value, self.doubt = (
            table[key] for key in ("node", "twin", "value", "doubt")
        )
        self.size = heap.column("size", self.nodes)
        self.weight = np.maximum(table["bytes"] / np.maximum(self.size, 1), 1)
        self.group = heap.column("group", self.nodes)

    def have_few_values(self, nodes: Array) -> bool:
        """Whether that is so of the group of these nodes."""
        rows = np.flatnonzero(self.group == self._heap.column("group", nodes[:1])[0])
        return len(rows) >= thresholds.LEAST_COPIES and 0 < self.values(rows) <= thresholds.MOST_FIELDS

    def values(self, rows: Array) -> int:
        """How many values the objects that these rows stand for have; 0 if the sample can't tell."""
        counts = np.unique(self.value[rows], return_counts=True)[1]
        is_known = (counts == 1).sum() <= len(rows) * thresholds.MOST_UNSEEN_SHARE or self.are_all(rows)
        return len(counts) if is_known else 0

    def are_all(self, rows: Array) -> bool:
        return bool((self.weight[rows] == 1).all())

    def are_sure(self, rows: Array) -> bool:
        """Long values are not all compared in full. Those that were must all have been equal."""
        doubt, has_twin = self.doubt[rows], self.twin[rows] > 0
        if not (doubt == _UNCHECKED).any():
            return True
        is_long = self.size[rows] >= self.size[rows][doubt == _UNCHECKED].min() / 2
        return bool((has_twin & is_long & (doubt == 0)).any() and not (doubt == _REFUTED).any())


def duplicates(survey: Survey) -> Iterator[Piece]:
    copies = Copies(survey.heap)
    for rows in rows_by(copies.group, block(copies.size) * copies.weight * (copies.twin > 0), survey.least):
        yield from _duplicates(survey, copies, rows)


def _duplicates(survey: Survey, copies: Copies, rows: Array) -> Iterator[Piece]:
    heap = survey.heap
    if not copies.are_sure(rows):
        rows = rows[copies.doubt[rows] != _UNCHECKED]
        copies.value[rows] = -1 - rows
    has_twin = copies.twin[rows] > 0
    spare, last = rows[has_twin], rows[~has_twin]
    if not len(spare) or (len(spare) < thresholds.LEAST_COPIES and not copies.are_all(spare)):
        return
    saving = (
        block(copies.size[spare]) @ copies.weight[spare]
        - thresholds.BYTES_TO_SHARE * copies.weight[last].sum()
    )
    nodes, twins = copies.nodes[rows], copies.twin[spare]
    is_text = heap.column("type", nodes[:1])[0] == "str"
    count = int(heap.column("group_count", nodes[:1])[0])
    what = f"the {count:,} {'strings' if is_text else 'bytes objects'} in {heap.place(nodes)}"
    elsewhere = twins[heap.column("group", twins) != copies.group[rows[0]]]
    share = min(copies.weight[spare].sum() / count, 0.99)
    values = copies.values(rows) if copies.weight[rows].sum() >= count * thresholds.NEARLY_ALL else 0
    are_few = 0 < 2 * values <= len(rows)
    # Python 3.12 never frees an interned string, so there an endless supply of values would leak.
    may_intern = is_text and (are_few or survey.python != "3.12")
    how = (
        "`sys.intern(value)`"
        if may_intern
        else "`seen.setdefault(value, value)`, with one dict `seen` that you drop along with the data"
    )
    change = f"Keep one copy of each: where it is made, store {how}."
    if are_few:
        sampled = "" if len(rows) == count else f", in a sample of {len(rows):,}"
        finding = f"{what} have {counted(values, 'value')}{sampled}"
    elif 2 * len(elsewhere) > len(twins):
        finding = f"{share:.0%} of {what} have a copy in {heap.place(elsewhere)}"
        finding = finding if count > 1 else f"{heap.place(nodes)} has a copy in {heap.place(elsewhere)}"
        change = f"Keep one copy of each: in both places, store {how}."
    else:
        finding = f"{share:.0%} of {what} are copies of others"
    yield survey.piece("duplicates", saving, nodes, finding, change)

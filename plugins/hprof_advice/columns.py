"""Columns of pandas whose strings have few values, by the dump's table `columns`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import hprof

from . import thresholds
from .survey import Array, Edge, Piece, Survey, counted, rows_by

_IN_ARROW, _SHARES_ARRAY = 1, 2
_MOST_NAMED = 4


class _Column(NamedTuple):
    """One column, in all the frames of a group."""

    saving: float
    name: str
    rows: int
    values: int
    sampled: int
    flags: int


def categories(survey: Survey) -> Iterator[Piece]:
    heap, table = survey.heap, survey.heap.table("columns")
    rows, sampled = table["rows"], np.maximum(table["sampled"], 1)
    # A value that came up once stands for some that did not come up: at most for as many as it does for rows.
    values = table["values"] + table["singles"] / sampled * rows / 2
    codes = np.select([values < 2**7, values < 2**15], [1, 2], 4)
    savings = table["bytes"] * (1 - values / np.maximum(rows, 1)) - codes * rows
    is_kept = (table["singles"] <= sampled * thresholds.MOST_SINGLE_SHARE) & (savings > 0)
    if savings[is_kept].sum() < survey.least:
        return
    is_kept &= _counted_once(heap, dict(table), is_kept)
    for of_frames in rows_by(heap.column("group", table["node"]) * is_kept, savings, survey.least):
        by_name = defaultdict(list)
        for row in of_frames.tolist():
            by_name[table["name"][row]].append(row)
        columns = [
            _Column(
                savings[some].sum(),
                name,
                rows[some].sum(),
                *(table[key][some[table["values"][some].argmax()]] for key in ("values", "sampled", "flags")),
            )
            for name, some in by_name.items()
        ]
        least = max(each.saving for each in columns) * thresholds.LEAST_COLUMN_SHARE
        columns = sorted((each for each in columns if each.saving >= least), reverse=True)
        yield _piece(survey, np.unique(table["node"][of_frames]), columns)


def _counted_once(heap: hprof.Inspection, table: dict[str, Array], is_wanted: Array) -> Array:
    """Frames and series may share their rows. They count for the user's longest, a frame first."""
    nodes, start = table["node"], table["address"].astype(np.float64)
    end = start + np.where(np.isin(table["step"], (4, 8)), table["rows"] * table["step"], 1)
    _, first, group_of = np.unique(heap.column("group", nodes), return_index=True, return_inverse=True)
    is_yours = np.array([heap.is_yours(node) for node in nodes[first].tolist()], np.bool_)[group_of]
    is_counted = np.zeros(len(nodes), np.bool_)
    for row in np.lexsort((table["name"] == "", -table["rows"])).tolist():
        if is_wanted[row] and is_yours[row]:
            is_counted[row] = not (is_counted & (start < end[row]) & (end > start[row])).any()
    return is_counted


def _piece(survey: Survey, frames: Array, columns: list[_Column]) -> Piece:
    place, first = survey.heap.place(frames), columns[0]
    if len(columns) == 1:
        where = f"{first.name} of {place}" if first.name else place
        finding = f"the {first.rows:,} strings in {where} have {counted(first.values, 'value')}"
    else:
        named = [f"{each.values:,} in {each.name}" for each in columns[:_MOST_NAMED]]
        more = f" and {counted(len(columns) - _MOST_NAMED, 'more column')}" * (len(columns) > _MOST_NAMED)
        finding = f"the strings in {place} have few values: {', '.join(named)}{more}"
    change = (
        f"Make {'it' if len(columns) == 1 else 'each'} a category: "
        'with `dtype="category"` where it is read, or with `.astype("category")`'
    )
    if any(each.flags & _SHARES_ARRAY for each in columns):
        change += " and then a `.copy()` of the frame, whose columns share one array"
    change += ". Columns are counted from 0." if first.name[-1:].isdigit() else "."
    is_in_arrow = all(each.flags & _IN_ARROW for each in columns)
    strings = None if is_in_arrow else _strings_in(survey.heap, frames[:1])
    saving = sum(each.saving for each in columns)
    return survey.piece(
        "category", saving, frames, f"{finding}, in a sample of {first.sampled:,}", change, strings
    )


def _strings_in(heap: hprof.Inspection, nodes: Array) -> Array:
    """Some strings that only a frame's arrays refer to. An array may be in a wrapper, or behind a view."""
    strings = []
    for _ in range(4):
        found = heap.references(nodes, thresholds.SAMPLES)
        is_item = found["kind"] == Edge.ITEM
        strings.append(found["target"][is_item])
        nodes = np.unique(found["target"][~is_item & (found["kind"] != Edge.TYPE)])
        nodes = nodes[
            np.array([each.endswith(("ndarray", "Array")) for each in heap.column("type", nodes)], np.bool_)
        ]
    every = np.concatenate(strings)
    own: Array = every[heap.column("refcount", every) == 1]
    return own

"""The answer of `hprof diff` for a terminal, and the words that the page shares with it."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

from hprof.analysis.queries.comparison import leading
from hprof.report import layout
from hprof.report.formatting import counted, signed_size, size, type_names
from hprof.report.layout import labelled, wrapped_path

Row = Mapping[str, Any]

MOST_OWNERS = 5
_ROWS = 8


def render_diff(diff: Row) -> str:
    nothing = no_growth(diff)
    sections = [
        [f"hprof: {diff['verdict']}"],
        [f"  {nothing}"] if nothing else [],
        *map(_owner, main_changes(diff["owners"], MOST_OWNERS)),
        _types(diff["types"]),
        _lines(main_changes(diff["sites"], _ROWS)),
        [f"  Note: {note}" for note in diff["notes"]],
    ]
    return layout.finished(line for section in sections if section for line in (*section, "")).rstrip()


def main_changes(rows: Sequence[Row], most: int) -> list[Row]:
    """The rows that there is room for, without tiny ones. Growth is not tiny beside what shrank."""
    rows = leading(rows, most, itemgetter("growth_bytes"))
    sizes = [row["growth_bytes"] for row in rows]
    return [
        row
        for row, growth in zip(rows, sizes, strict=True)
        if 100 * abs(growth) >= (sizes[0] if growth > 0 else max(sizes[0], -sizes[-1]))
    ]


def no_growth(diff: Row) -> str | None:
    """A sentence, if no owner and no line grew."""
    if any(row["growth_bytes"] > 0 for row in (*diff["owners"], *diff["sites"])):
        return None
    return (
        "No owner or line grew." if diff["owners"] or diff["types"] or diff["sites"] else "Nothing changed."
    )


def how_it_changed(owner: Row) -> str:
    text = f"{signed_size(owner['growth_bytes'])}, {_from_to(owner)}"
    if owner["old_count"] != owner["new_count"]:
        text += f" and from {owner['old_count']:,} to {counted(owner['new_count'], 'entry', 'entries')}"
    return text


def _from_to(row: Row) -> str:
    return f"from {size(row['old_bytes'])} to {size(row['new_bytes'])}"


def _owner(owner: Row) -> list[str]:
    path, holder = owner["path"], owner["holder_step"] + 1
    return [
        f"  {how_it_changed(owner)}",
        *layout.kept_by(owner["kind"], path[:holder]),
        *labelled("holding", wrapped_path(path[holder:])),
    ]


def _types(types: Sequence[Row]) -> list[str]:
    named = [{**each, "name": name} for each, name in zip(types, type_names(types), strict=True)]
    rows = [
        (signed_size(each["growth_bytes"]), f"{each['new_count'] - each['old_count']:+,}", each["name"])
        for each in main_changes(named, _ROWS)
    ]
    return ["  By type", *layout.table(rows, 2)] if rows else []


def _lines(lines: Sequence[Row]) -> list[str]:
    rows = [
        (
            signed_size(line["growth_bytes"]),
            f"±{size(line['error_bytes'])}",
            _from_to(line),
            layout.place_and_source(line["location"]),
        )
        for line in lines
    ]
    return ["  By line", *layout.table(rows, 2)] if rows else []

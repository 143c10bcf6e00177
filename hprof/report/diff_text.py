"""The answer of `hprof diff` for a terminal."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from hprof.report import layout, sentences
from hprof.report.formatting import signed_size, size
from hprof.report.layout import labelled, wrapped_path

Row = Mapping[str, Any]

_ROWS = 8


def render_diff(diff: Row) -> str:
    sections = [
        [f"hprof: {diff['verdict']}"],
        *map(_owner, _largest(diff["owners"], 5)),
        _types(_largest(diff["types"], _ROWS)),
        _sites(diff["sites"]),
    ]
    if not any(sections[1:]):
        sections.append(["  Nothing changed."])
    sections.append([f"  Note: {note}" for note in diff["notes"]])
    return layout.finished(line for section in sections if section for line in (*section, "")).rstrip()


def _largest(rows: Sequence[Row], most: int) -> list[Row]:
    """The largest changes either way, growth first, without those too small to matter beside them."""
    largest = sorted(rows, key=lambda row: -abs(row["growth_bytes"]))[:most]
    kept = (row for row in largest if abs(row["growth_bytes"]) >= abs(largest[0]["growth_bytes"]) / 100)
    return sorted(kept, key=lambda row: -row["growth_bytes"])


def _owner(owner: Row) -> list[str]:
    line = f"  {sentences.how_it_changed(owner)}"
    path, holder = owner["path"], owner["holder_step"] + 1
    return [
        line,
        *layout.kept_by(owner["kind"], path[:holder]),
        *labelled("holding", wrapped_path(path[holder:])),
    ]


def _types(types: Sequence[Row]) -> list[str]:
    rows = [
        (signed_size(each["growth_bytes"]), f"{each['new_count'] - each['old_count']:+,}", each["name"])
        for each in types
    ]
    return ["  By type", *layout.table(rows, 2)] if rows else []


def _sites(sites: Sequence[Row]) -> list[str]:
    """A change within the sampling error is left out."""
    lines: dict[str, dict[str, Any]] = {}
    for site in sites:
        text = layout.place_and_source(site["location"])
        line = lines.setdefault(text, {"text": text, "growth_bytes": 0, "error": 0})
        line["growth_bytes"] += site["growth_bytes"]
        line["error"] = math.hypot(line["error"], site["error_bytes"])
    clear = _largest(
        [line for line in lines.values() if abs(line["growth_bytes"]) > line["error"] * 1.1], _ROWS
    )
    rows = [(signed_size(line["growth_bytes"]), f"±{size(line['error'])}", line["text"]) for line in clear]
    return ["  By line", *layout.table(rows, 2)] if rows else []

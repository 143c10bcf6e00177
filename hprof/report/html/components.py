"""The components that several sections show: a line of code, a stack, an owner path."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from hprof.analysis.graph.labels import shortened
from hprof.report import layout
from hprof.report.html.markup import Content, Markup, tag

Row: TypeAlias = Mapping[str, Any]

_MOST_FRAMES = 30
_COUNT_OF_BYTES = re.compile(r"(?:^|(?<=\())[\d,]+ bytes(?=$|[),])")


def place(frame: Row | None) -> Markup:
    """`ingest.py:41 in load`, with the whole path on hover."""
    return tag("code", layout.place(frame), title=frame["file"] if frame else None)


def source(site: Row) -> Content:
    text = (site.get("location") or {}).get("source")
    return tag("code.source", text.strip()) if text else None


def line(location: Row) -> Markup:
    return tag("div", tag("div", place(location)), source({"location": location}))


def stack(frames: Sequence[Row]) -> Markup:
    items = [
        tag("li.user" if frame["user"] else "li", tag("code", shortened(layout.place(frame), 200)))
        for frame in frames[:_MOST_FRAMES]
    ]
    if len(frames) > _MOST_FRAMES:
        items.append(tag("li", f"and {len(frames) - _MOST_FRAMES} more callers"))
    return tag("ol.stack", items)


def folded_site(site: Row, *after: Content) -> Markup:
    """The line to look at, which opens to its whole stack."""
    if not site["stack"]:
        return tag("div", place(None), after)
    summary = tag("summary", place(site["location"]), after)
    return tag("div", tag("details", summary, stack(site["stack"])), source(site), _caller(site))


def _caller(line: Row) -> Markup | None:
    if not (caller := line.get("caller")):
        return None
    return tag("div", tag("span.muted", "called from "), place(caller), source({"location": caller}))


def lines(rows: Sequence[Row]) -> list[Markup]:
    """Each line with its live bytes, if it has any."""
    live = (line for line in rows if line["live_bytes"])
    return [folded_site(line, tag("span.muted.piece", " · ", layout.estimate(line))) for line in live]


def path(steps: Sequence[str], bold_end: bool = False) -> Markup:
    texts = (tag("code", objects_spelled_out(step)) for step in steps)
    return tag("div.path.holder" if bold_end else "div.path", separated(texts, " → "))


def objects_spelled_out(step: str) -> str:
    """Among so many sizes, "1,727 bytes" would be taken for one."""
    return _COUNT_OF_BYTES.sub(lambda found: f"{found[0]} object{'s' * (found[0] != '1 bytes')}", step)


def type_filter() -> Markup:
    return tag("input.filter", type="search", placeholder="Filter", aria_label="Filter the types")


def separated(items: Iterable[Content], separator: str) -> list[Content]:
    return [[separator if number else None, item] for number, item in enumerate(items) if item]


def facts(*rows: tuple[str, Content]) -> Markup:
    """Labelled facts. Those without content are left out."""
    return tag("dl", ([tag("dt", label), tag("dd", content)] for label, content in rows if content))


def left_out(rows: Sequence[object], most: int, what: str) -> Content:
    if len(rows) <= most:
        return None
    return tag("p.hint", f"The {most:,} largest {what} are shown; --json lists more.")

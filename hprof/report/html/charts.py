"""The two charts: their controls, and the data that assets/flame.js and assets/timeline.js draw."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from hprof.dumpfile.model import Frame
from hprof.report.formatting import duration
from hprof.report.html.markup import Markup, section, shown, tag
from hprof.report.story import Mark

# These bound the page's size, whatever the dump's.
_MOST_NODES = 40_000
_MOST_SITES = 15_000
_MOST_TEXT = 1_000_000
_DEEPEST = 200
_MOST_POINTS = 2_000

_USER, _LIBRARY, _NATIVE = range(3)


class FlameSite(NamedTuple):
    """A stack, innermost frame first, with a number for each measure."""

    stack: Sequence[Frame]
    values: Sequence[int]


class _Stacks:
    """Stacks that share their outer frames: a node is a frame and its caller's node, or -1."""

    def __init__(self, is_user: Callable[[Frame], bool]) -> None:
        self.frames: list[tuple[int, int, int, int]] = []
        self.nodes: dict[tuple[int, int], int] = {}
        self.texts: dict[str, int] = {}
        self.text_size = 0
        self._is_user = is_user
        self._numbers: dict[Frame, int] = {}

    def add(self, stack: Sequence[Frame]) -> int:
        frames = [frame for frame in stack if not frame.file.startswith("<frozen importlib")] or list(stack)
        if len(frames) > _DEEPEST:
            frames[_DEEPEST // 2 : -_DEEPEST // 2] = [Frame("(more calls)", "", 0)]
        if frames and all(frame.native for frame in frames):
            frames.append(Frame("(a thread with no Python code)", "", 0))
        node = -1
        for frame in reversed(frames or [Frame("(no Python code was running)", "", 0)]):
            node = self.nodes.setdefault((node, self._frame(frame)), len(self.nodes))
        return node

    def _frame(self, frame: Frame) -> int:
        if frame not in self._numbers:
            kind = _NATIVE if frame.native else _USER if frame.file and self._is_user(frame) else _LIBRARY
            self._numbers[frame] = len(self.frames)
            self.frames.append((self._text(frame.function), self._text(frame.file), frame.line, kind))
        return self._numbers[frame]

    def _text(self, text: str) -> int:
        text = shown(text)
        if text not in self.texts:
            self.text_size += sum(1 if " " <= c <= "~" and c not in '<"\\' else 12 for c in text) + 3
        return self.texts.setdefault(text, len(self.texts))


def flame_data(scopes: Sequence[Sequence[FlameSite]], is_user: Callable[[Frame], bool]) -> dict[str, Any]:
    """For each scope, its sites as [node, *values]. Those that don't fit are added up into one."""
    stacks = _Stacks(is_user)
    drawn = []
    for number, sites in enumerate(scopes, 1):
        room = number / len(scopes)
        rows: list[list[int]] = []
        rest = []
        for site in _largest_first(sites):
            fits = len(stacks.nodes) < _MOST_NODES * room and stacks.text_size < _MOST_TEXT * room
            if fits and len(rows) < _MOST_SITES / len(scopes):
                rows.append([stacks.add(site.stack), *site.values])
            else:
                rest.append(site.values)
        if rest:
            lump = Frame(f"({len(rest):,} smaller stacks)", "", 0)
            rows.append([stacks.add([lump]), *map(sum, zip(*rest, strict=True))])
        drawn.append(rows)
    nodes = list(chain.from_iterable(stacks.nodes))
    return {"texts": list(stacks.texts), "frames": stacks.frames, "nodes": nodes, "scopes": drawn}


def _largest_first(sites: Sequence[FlameSite]) -> list[FlameSite]:
    """By the largest share that a site has of any measure."""
    totals = [sum(column) or 1 for column in zip(*(site.values for site in sites), strict=True)]
    wanted = (site for site in sites if any(site.values))
    return sorted(wanted, key=lambda site: -max(v / t for v, t in zip(site.values, totals, strict=True)))


def flame_section(measures: Sequence[tuple[str, str]], scopes: Sequence[str] = ()) -> Markup:
    """`measures` are (name, meaning), in the order of each site's values."""
    choices = (
        tag("label", tag("input", type="radio", name="measure", value=n, checked=not n, title=meaning), name)
        for n, (name, meaning) in enumerate(measures)
    )
    options = [tag("option", scope, value=n) for n, scope in enumerate(scopes)]
    controls = tag(
        "div.controls",
        tag("span.choices", choices, role="radiogroup", aria_label="Measure"),
        tag("select", options, id="flame-scope", aria_label="Process") if len(options) > 1 else None,
        tag("label", tag("input", type="checkbox", id="flame-mine"), "Only my code"),
        tag("label", tag("input", type="checkbox", id="flame-reverse"), "Allocating line first"),
        tag("input", type="search", id="flame-search", placeholder="Search (/)", aria_label="Search"),
        tag("output", id="flame-found"),
        tag("button", "Reset zoom", id="flame-reset", type="button", disabled=True),
    )
    kinds = {
        "user": "your code",
        "library": "Python and libraries",
        "native": "native code",
        "match": "found",
    }
    legend = tag("p.legend", (tag(f"span.key.{kind}", text) for kind, text in kinds.items()))
    keys = "Click a box to zoom. By keyboard: arrows move, Enter zooms, Escape goes back."
    view = tag(
        "div",
        controls,
        tag("p", id="flame-detail", aria_live="polite"),
        tag("div", id="flame", tabindex=0, role="application", aria_label=f"Flame graph. {keys}"),
        tag("div.below", legend, tag("p.hint", keys)),
    )
    explanation = "Each box is a line of code, under the line that called it. The wider, the more memory."
    return section("stacks", "Flame graph", explanation, view)


def timeline_data(report: Mapping[str, Any], marks: Sequence[Mark]) -> dict[str, Any] | None:
    """Columns of seconds since the start and of bytes. None if there is no line to draw."""
    process = report["process"]
    points = sorted(report["timeline"], key=lambda point: point["time_ns"])
    if points and process.get("time_ns", 0) > points[-1]["time_ns"] and process.get("rss_bytes"):
        points.append(points[-1] | {key: process[key] for key in points[-1] if process.get(key)})
    if len(points) < 2:
        return None
    points = _thinned(points)
    start = min(process.get("start_ns") or points[0]["time_ns"], points[0]["time_ns"])
    limit = near_limit(process, (point["used_bytes"] for point in points))
    pauses = sorted(report["collections"], key=lambda pause: (-pause["generation"], -pause["duration_ns"]))[
        :_MOST_POINTS
    ]
    return {
        "seconds": [round((point["time_ns"] - start) / 1e9, 3) for point in points],
        "rss": [point["rss_bytes"] for point in points],
        "live": [point["live_bytes"] for point in points],
        "used": [point["used_bytes"] for point in points] if limit else None,
        "limit": [point["limit_bytes"] or limit for point in points] if limit else None,
        "collections": [[round((p["time_ns"] - start) / 1e9, 3), p["generation"]] for p in pauses],
        "marks": [
            {
                "seconds": round((mark.time_ns - start) / 1e9, 3),
                "when": duration((mark.time_ns - start) / 1e9),
                "label": shown(mark.label),
                "fatal": mark.is_fatal,
            }
            for mark in marks
        ],
    }


def near_limit(process: Mapping[str, Any], used: Iterable[int]) -> int | None:
    """The limit, unless it is so far above the memory in use that it would flatten the chart."""
    limit = process.get("limit_bytes")
    most = max(chain(used, [process.get("used_bytes") or 0, process.get("rss_bytes") or 0]))
    return (
        limit
        if limit and (limit <= 4 * most or process.get("limit_kind") != "machine") and limit <= 20 * most
        else None
    )


def _thinned(points: list[dict[str, int]]) -> list[dict[str, int]]:
    """Keeps the highest point of each stretch, so that no spike is lost, and both ends."""
    step = len(points) // _MOST_POINTS + 1
    stretches = (
        points[start : min(start + step, len(points) - 1)] for start in range(1, len(points) - 1, step)
    )
    return [
        points[0],
        *(max(stretch, key=lambda point: point["rss_bytes"]) for stretch in stretches),
        points[-1],
    ]

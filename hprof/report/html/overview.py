"""The first screen: the verdict, the suspects, memory over time, and where the resident memory is."""

from collections.abc import Sequence
from datetime import UTC, datetime

from hprof.report import layout
from hprof.report.formatting import size, type_names
from hprof.report.html import components
from hprof.report.html.components import Row
from hprof.report.html.markup import Content, Markup, bytes_cell, percent, prose, table, tag
from hprof.report.sentences import part_name
from hprof.report.story import Story, ToldSuspect
from hprof.report.wording.headline import State

_ADVICE = {
    "retained": "If this should not stay, limit or empty the owner in bold, or drop it.",
    "unrooted": "No variable leads here. Look at what these objects were handed to, or stored in, in C code.",
    "native": "Look at the C function that this line calls: its result may need a free or a close.",
    "garbage": "A collection would free this. Break the cycle, or see whether the collector is switched off.",
    "allocated": "A dump says who holds this: take one with `hprof snapshot PID` before the end.",
}
_ADVICE_FOR_PEAK = "To lower the peak, do this work in smaller pieces, or let go of it sooner."
_OPEN_SUSPECTS = 3
_LINES_EACH = 3
_TABLE_POINTS = 8


def chip(state: State) -> Markup:
    return tag("span.chip.fatal" if state.is_fatal else "span.chip", state.words)


def identity(name: str, process: Row) -> list[Content]:
    words = [
        f"{name}, pid {process['pid']}",
        process.get("python") and f"Python {process['python']}",
        _date(process.get("time_ns")),
        *(f"{key}: {value}" for key, value in list(process.get("labels", {}).items())[:10]),
    ]
    return components.separated(words, " · ")


def _date(time_ns: int | None) -> str | None:
    return f"{datetime.fromtimestamp(time_ns / 1e9, UTC):%Y-%m-%d %H:%M:%S} UTC" if time_ns else None


def header(above: Content, headline: str, notes: Sequence[str], below: Content = None) -> Markup:
    remarks = (tag("p.note", prose(note)) for note in notes)
    return tag("header", tag("p.hint", above), tag("h1", headline), below, remarks, id="top")


def findings(story: Story) -> list[Content]:
    """The conclusions come after the first suspect, so that they are on the first screen too."""
    cards: list[Content] = [_suspect(suspect, rank) for rank, suspect in enumerate(story.suspects)]
    cards = cards or [_nothing(story)]
    if story.conclusions:
        cards.insert(1, tag("article.conclusions", (tag("p", prose(each)) for each in story.conclusions)))
    if request := story.request:
        body = tag("h3", request.title), components.facts(("Made by", components.folded_site(request.data)))
        style = "article.fatal" if request.is_fatal and not request.is_last_straw else "article"
        cards.insert(int(request.is_last_straw), tag(style, body))
    return cards


def _suspect(told: ToldSuspect, rank: int) -> Markup:
    suspect = told.data
    path, holder = suspect["path"], suspect["holder_step"] + 1
    if suspect["kind"] not in ("retained", "copied"):
        holder = told.ring_steps
    trend, growth = told.growth or ("", "")
    is_spike = suspect["when"] == "peak" and trend != "growing" and suspect["kind"] != "garbage"
    advice = None if rank else _ADVICE_FOR_PEAK if is_spike else _ADVICE.get(suspect["kind"])
    body = components.facts(
        (
            "Cycle" if told.ring_steps else "Kept by",
            path[:holder] and components.path(path[:holder], bold_end=not told.ring_steps),
        ),
        ("Left by", components.lines(layout.major_lines(told.freed_lines, _LINES_EACH))),
        (
            "Pinned by" if suspect["kind"] == "free" else "Holding",
            path[holder:] and components.path(path[holder:]),
        ),
        ("And by", [components.path(steps) for steps in suspect["other_paths"]]),
        ("Stored by", suspect["stored_at"] and components.line(suspect["stored_at"])),
        ("Allocated", components.lines(layout.major_lines(told.lines, _LINES_EACH))),
        ("During", [tag("div", each) for each in told.during]),
        ("Made of", _made_of(layout.major_types(suspect))),
        ("Examples", [tag("div", tag("code", each)) for each in suspect["examples"]]),
        (trend.capitalize(), growth),
        ("Remedy", [tag("div", prose(each)) for each in told.remedies]),
        ("Next", tag("span.muted", prose(advice)) if advice and not told.remedies else None),
    )
    title = [tag("h3", suspect["summary"]), told.whose and tag("p.hint", f"In {told.whose}")]
    if rank == 0:
        return tag("article.suspect.first", title, body)
    return tag("article.suspect", tag("details", tag("summary", title), body, open=rank < _OPEN_SUSPECTS))


def _made_of(types: Sequence[Row]) -> Content:
    pieces = (
        tag(
            "span.piece",
            components.objects_spelled_out(f"{kind['count']:,} {name}"),
            tag("span.muted", f" ({size(kind['bytes'])})"),
        )
        for kind, name in zip(types, type_names(types), strict=True)
    )
    return components.separated(pieces, ", ")


def _nothing(story: Story) -> Markup:
    lines = components.lines(story.lines[:_LINES_EACH])
    return tag(
        "article.first", tag("h3", prose(story.nothing or "")), components.facts(("Most alive", lines))
    )


def timeline(story: Story, data: Row | None, drawn: bool) -> Markup:
    report = story.report
    if data is None:
        body: Content = tag("p.hint", "Nothing was recorded: the process was too brief, or sampling was off.")
    elif drawn:
        course = (
            f"From {size(data['rss'][0])} to {size(data['rss'][-1])} in {data['seconds'][-1]:,.1f} seconds."
        )
        fatal = story.state.is_fatal
        chart = tag("div", id="timeline", tabindex=0, role="group", aria_label=course, data_fatal=fatal)
        body = [chart, _collections(report["collections"])]
    else:
        count = len(data["seconds"])
        picks = sorted({round(n * (count - 1) / _TABLE_POINTS) for n in range(_TABLE_POINTS + 1)})
        rows = (
            [
                tag("td", f"{data['seconds'][n]:,.1f} s"),
                bytes_cell(data["rss"][n]),
                bytes_cell(data["live"][n]),
            ]
            for n in picks
        )
        body = table(["Time", "#Process (RSS)", "#Live"], rows, sortable=False)
    limit = report["process"].get("limit_bytes")
    unseen = limit and not (drawn and data and data["limit"])
    what = "The machine has" if report["process"]["limit_kind"] == "machine" else "The limit is"
    limit_note = tag("p.hint", f"{what} {size(limit)}.") if unseen else None
    return tag(
        "section", tag("h2", "Memory over time"), body, _marks(data["marks"]) if data else None, limit_note
    )


def _marks(marks: Sequence[Row]) -> Markup:
    """The chart shows each one's number."""
    items = (
        tag("li.grew" if mark["fatal"] else "li", mark["label"], tag("span.muted", f" · {mark['when']}"))
        for mark in marks
    )
    return tag("ol.marks", items)


def _collections(collections: Sequence[Row]) -> Content:
    if not collections:
        return None
    longest = max(collection["duration_ns"] for collection in collections) / 1e6
    text = "garbage collections, taller for an older generation"
    text += f"; the longest took {longest:,.1f} ms" if longest else ""
    return tag("p.legend.muted", tag("span.key.collection", text))


def breakdown(shares: Row) -> Content:
    """One bar for the process's resident memory."""
    total = sum(shares.values())
    if not total:
        return None
    shown = [
        (f"--key:var(--part-{n % 5})", part_name(name), count)
        for n, (name, count) in enumerate(shares.items())
        if count
    ]
    pieces = (
        tag("span", style=f"{colour};flex-grow:{count}", title=f"{name}: {percent(count, total)}")
        for colour, name, count in shown
    )
    keys = (tag("span.key", f"{name} {size(count)}", style=colour) for colour, name, count in shown)
    return tag(
        "section", tag("h2", f"Where the {size(total)} is"), tag("div.parts", pieces), tag("p.legend", keys)
    )

"""The first screen: the verdict, the suspects, memory over time, and where the resident memory is."""

from collections.abc import Sequence
from datetime import UTC, datetime

from hprof.report import layout
from hprof.report.formatting import duration, rate, size, type_names
from hprof.report.html import components
from hprof.report.html.components import Row
from hprof.report.html.markup import Content, Markup, bytes_cell, percent, prose, table, tag
from hprof.report.sentences import part_name

# For each reason: how the page names that moment, and whether it is a bad one.
ENDINGS = {
    "exit": ("exited", False),
    "manual": ("snapshot", False),
    "peak": ("at its peak", False),
    "running": ("still running", False),
    "near_limit": ("near its limit", True),
    "memory_error": ("out of memory", True),
    "killed": ("killed", True),
}
_ADVICE = {
    "retained": "If this should not stay, limit or empty the owner in bold, or drop it.",
    "unrooted": "No variable leads here. Look at what these objects were handed to, or stored in, in C code.",
    "native": "Look at the C function that this line calls: its result may need a free or a close.",
    "garbage": "A collection would free this. Break the cycle, or see whether the collector is switched off.",
    "allocated": "A dump says who holds this: take one with `hprof snapshot PID` before the end.",
}
_MOST_SUSPECTS = 8
_SITES_EACH = 2
_TABLE_POINTS = 8


def ending(reason: str) -> tuple[str, bool]:
    return ENDINGS.get(reason, (reason.replace("_", " "), False))


def chip(reason: str) -> Markup:
    text, is_fatal = ending(reason)
    return tag("span.chip.fatal" if is_fatal else "span.chip", text)


def identity(process: Row) -> list[Content]:
    words = [
        f"{process.get('program') or 'python'}, pid {process['pid']}",
        process.get("python") and f"Python {process['python']}",
        _date(process.get("time_ns")),
        *(f"{key}: {value}" for key, value in list(process.get("labels", {}).items())[:10]),
    ]
    return components.separated(words, " · ")


def _date(time_ns: int | None) -> str | None:
    return f"{datetime.fromtimestamp(time_ns / 1e9, UTC):%Y-%m-%d %H:%M:%S} UTC" if time_ns else None


def header(above: Content, verdict: str, notes: Sequence[str]) -> Markup:
    return tag(
        "header",
        tag("p.hint", above),
        tag("h1", verdict),
        (tag("p.note", prose(n)) for n in notes[:20]),
        id="top",
    )


def findings(report: Row) -> list[Content]:
    """The suspects; without any, the lines that hold the most. A request that failed leads if it is large."""
    suspects, request = report["suspects"][:_MOST_SUSPECTS], report["failed_request"]
    cards: list[Content] = [_suspect(suspect, rank, suspects[0]) for rank, suspect in enumerate(suspects)]
    cards = cards or [_largest_lines(report)]
    if request:
        is_small = bool(suspects) and 4 * request["bytes"] < suspects[0]["retained_bytes"]
        amount = size(request["bytes"])
        title = (
            f"The last straw was a request for {amount}"
            if is_small
            else f"A request for {amount} did not fit"
        )
        body = tag("h3", title), components.facts(("Made by", components.folded_site(request)))
        cards.insert(int(is_small), tag("article" if is_small else "article.fatal", body))
    return cards


def _suspect(suspect: Row, rank: int, first: Row) -> Markup:
    path, holder = suspect["path"], suspect["holder_step"] + 1
    if suspect["kind"] != "retained":
        holder = 0
    advice = _ADVICE.get(suspect["kind"]) if rank == 0 else None
    body = components.facts(
        ("Kept by", path[:holder] and components.path(path[:holder], bold_end=True)),
        ("Holding", path[holder:] and components.path(path[holder:])),
        ("And by", [components.path(steps) for steps in suspect["other_paths"][:3]]),
        ("Allocated", components.lines(suspect["sites"], _SITES_EACH)),
        ("Made of", _made_of(layout.major_types(suspect))),
        ("Growth", _growth(suspect["growth"])),
        ("Next", advice and tag("span.muted", prose(advice))),
    )
    title = tag("h3", suspect["summary"])
    if rank == 0:
        return tag("article.first", title, body)
    is_major = rank < 3 and 4 * suspect["retained_bytes"] >= first["retained_bytes"]
    return tag("article", tag("details", tag("summary", title), body, open=is_major))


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


def _growth(growth: Row | None) -> str | None:
    if not growth:
        return None
    if growth["growing"]:
        return f"{rate(growth['bytes_per_second'])} for {duration(growth['seconds'])}"
    return f"built in {duration(growth['seconds'])}, then steady"


def _largest_lines(report: Row) -> Markup:
    title = "Nothing stands out: no one owner or line holds much of the memory"
    lines = components.lines(report["sites"], 3)
    body = (
        components.facts(("Most alive", lines))
        if lines
        else tag("p.hint", "No sampled allocation is still alive.")
    )
    return tag("article.first", tag("h3", title), body)


def timeline(report: Row, data: Row | None, drawn: bool) -> Markup:
    if data is None:
        body: Content = tag("p.hint", "Nothing was recorded: the process was too brief, or sampling was off.")
    elif drawn:
        story = (
            f"From {size(data['rss'][0])} to {size(data['rss'][-1])} in {data['seconds'][-1]:,.1f} seconds."
        )
        fatal = ending(report["reason"])[1]
        chart = tag("div", id="timeline", tabindex=0, role="group", aria_label=story, data_fatal=fatal)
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
    return tag("section", tag("h2", "Memory over time"), body, limit_note)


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

"""The page of `hprof diff --html`."""

from collections import defaultdict
from collections.abc import Sequence
from math import hypot
from typing import Any

from hprof.dumpfile.model import Frame
from hprof.report import layout, sentences
from hprof.report.dump import Dump, account_of
from hprof.report.formatting import signed_size
from hprof.report.html import charts, components, libraries, overview
from hprof.report.html.components import Row
from hprof.report.html.markup import Content, Markup, bar, bytes_cell, count_cell, section, table, tag
from hprof.report.html.page import NO_CHARTS, page

_MEASURES = (
    ("Grew", "Gained by the stacks that grew"),
    ("Shrank", "Lost by the stacks that shrank"),
    ("Before", "Live in the old dump"),
    ("After", "Live in the new dump"),
)
_MOST_CARDS = 4
_MOST_LINES = 50
_NO_ROOT = {
    "unrooted": "C code, or a cycle that the collector can't see",
    "garbage": "nothing: it is garbage",
}


def render(old: Dump, new: Dump) -> str:
    diff = new.diff(old)
    diff["sites"] = _by_line(diff["sites"])
    drawn, sites = libraries.installed(), _flame_sites(old, new)
    is_user = account_of(new).analysis.user_code.is_user
    data = {"flame": charts.flame_data([sites], is_user)} if drawn and sites else {}
    sections: dict[tuple[str, str], Content] = {}
    if data:
        sections["stacks", "Flame graph"] = charts.flame_section(_MEASURES)
    for key, anchor, title, make in (
        ("sites", "lines", "Lines", _lines),
        ("owners", "owners", "Owners", _owners),
        ("types", "types", "Types", _types),
    ):
        if diff[key]:
            sections[anchor, title] = make(diff[key])
    above = [tag("span.chip", "difference"), overview.identity(diff["new"])]
    header = overview.header(above, diff["verdict"], [*diff["notes"], *([] if drawn else [NO_CHARTS])])
    first_screen = tag("div.columns", tag("div", _findings(diff)), _totals(diff["old"], diff["new"]))
    title = f"{diff['new']['program'] or 'python'}: difference"
    return page(title, [("top", "Summary"), *sections], [header, first_screen, sections.values()], data)


def _flame_sites(old: Dump, new: Dump) -> list[charts.FlameSite]:
    live: dict[tuple[Frame, ...], list[int]] = defaultdict(lambda: [0, 0])
    for side, dump in enumerate((old, new)):
        for site in dump.sites():
            live[site.stack][side] += site.live_bytes
    return [
        charts.FlameSite(stack, (max(after - before, 0), max(before - after, 0), before, after))
        for stack, (before, after) in live.items()
        if before or after
    ]


def _findings(diff: Row) -> list[Content]:
    """The largest changes by owner, growth first, and the lines that grew most."""
    largest = _largest(diff["owners"])[:_MOST_CARDS]
    major = [row for row in largest if 20 * abs(row["growth_bytes"]) >= abs(largest[0]["growth_bytes"])]
    major.sort(key=lambda row: -row["growth_bytes"])
    cards: list[Content] = [_owner_card(row, first=row is major[0]) for row in major]
    growing = [line for line in diff["sites"] if line["growth_bytes"] > 0]
    lines = [
        (signed_size(line["growth_bytes"]), components.folded_site(line))
        for line in growing[:3]
        if 10 * line["growth_bytes"] >= growing[0]["growth_bytes"]
    ]
    if lines:
        cards.insert(1, tag("article", tag("h3", "The lines that grew most"), components.facts(*lines)))
    return cards or [tag("article", tag("h3", "No owner or line grew"))]


def _by_line(sites: Sequence[Row]) -> list[Row]:
    """Each line once, with the stack that changed most; the most growth first."""
    lines: dict[str, dict[str, Any]] = {}
    for site in _largest(sites):
        if (line := lines.get(place := layout.place(site["location"]))) is None:
            lines[place] = dict(site)
        else:
            line |= {key: line[key] + site[key] for key in ("old_bytes", "new_bytes", "growth_bytes")}
            line["error_bytes"] = round(hypot(line["error_bytes"], site["error_bytes"]))
    return sorted(lines.values(), key=lambda line: -line["growth_bytes"])


def _largest(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -abs(row["growth_bytes"]))


def _owner_card(row: Row, first: bool) -> Markup:
    title = sentences.how_it_changed(row)
    holder = row["holder_step"] + 1 if row["kind"] == "retained" else 0
    body = components.facts(
        ("Kept by", _NO_ROOT.get(row["kind"]) or components.path(row["path"][:holder], bold_end=True)),
        ("Holding", row["path"][holder:] and components.path(row["path"][holder:])),
    )
    return tag("article.first" if first else "article", tag("h3", title), body)


def _totals(old: Row, new: Row) -> Markup:
    rows = [[tag("td", "Process (RSS)"), *_sizes(old["rss_bytes"], new["rss_bytes"])]]
    if old["heap"] and new["heap"]:
        before, after = old["heap"]["objects"], new["heap"]["objects"]
        rows.append([tag("td", "Objects' size"), *_sizes(old["heap"]["bytes"], new["heap"]["bytes"])])
        rows.append(
            [tag("td", "Objects"), _count_change(after - before), count_cell(before), count_cell(after)]
        )
    totals = table(["Total", "#Change", "#Before", "#After"], rows, sortable=False)
    files = components.facts(("Before", tag("code", old["path"])), ("After", tag("code", new["path"])))
    return tag("section", tag("h2", "Before and after"), totals, tag("div.files", files))


def _sizes(before: int, after: int, most: int = 0) -> list[Markup]:
    change = after - before
    style = "td.number.grew" if change > 0 else "td.number.shrank" if change else "td.number"
    cell = tag(style, signed_size(change), bar(abs(change), most) if most else None, data_value=change)
    return [cell, bytes_cell(before), bytes_cell(after)]


def _count_change(change: int) -> Markup:
    return tag("td.number", f"{change:+,}", data_value=change)


def _changes(rows: Sequence[Row]) -> list[list[Markup]]:
    most = max(abs(row["growth_bytes"]) for row in rows)
    return [_sizes(row["old_bytes"], row["new_bytes"], most) for row in rows]


def _lines(rows: Sequence[Row]) -> Markup:
    rows = sorted(_largest(rows)[:_MOST_LINES], key=lambda row: -row["growth_bytes"])
    cells = (
        [tag("td", components.folded_site(row)), *sizes, bytes_cell(row["error_bytes"])]
        for row, sizes in zip(rows, _changes(rows), strict=True)
    )
    explanation = "Live memory by the line that allocated it, estimated from samples."
    return section(
        "lines", "Lines", explanation, table(["Line", "#Change", "#Before", "#After", "#Error ±"], cells)
    )


def _owners(rows: Sequence[Row]) -> Markup:
    cells = (
        [tag("td", components.path(row["path"])), *sizes, _count_change(row["new_count"] - row["old_count"])]
        for row, sizes in zip(rows, _changes(rows), strict=True)
    )
    headings = ["Owner", "#Change", "#Before", "#After", "#Entries"]
    return section("owners", "Owners", "What is kept alive by each path.", table(headings, cells))


def _types(rows: Sequence[Row]) -> Markup:
    cells = (
        [tag("td", tag("code", row["name"])), *sizes, _count_change(row["new_count"] - row["old_count"])]
        for row, sizes in zip(rows, _changes(rows), strict=True)
    )
    field = tag("input.filter", type="search", placeholder="Filter", aria_label="Filter the types")
    headings = ["Type", "#Change", "#Before", "#After", "#Objects"]
    return section("types", "Types", "The objects' own sizes, by type.", field, table(headings, cells))

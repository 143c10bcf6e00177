"""The page of `hprof diff --html`."""

from collections.abc import Sequence

from hprof.analysis.account.process_account import ProcessAccount
from hprof.analysis.queries.comparison import Comparison
from hprof.report import diff_data, diff_text
from hprof.report.dump import Dump, account_of
from hprof.report.formatting import signed_size, type_names
from hprof.report.html import charts, components, libraries, overview
from hprof.report.html.components import Row
from hprof.report.html.markup import Content, Markup, bar, bytes_cell, count_cell, section, table, tag
from hprof.report.html.page import NO_CHARTS, page

_MEASURES = (
    ("Grew", "Gained by the lines that grew"),
    ("Shrank", "Lost by the lines that shrank"),
    ("Before", "Live in the old dump"),
    ("After", "Live in the new dump"),
)
_LINES_ON_A_CARD = 3
_NO_ROOT = {
    "unrooted": "C code, or a cycle that the collector can't see",
    "garbage": "nothing: it is garbage",
}


def render(old: Dump, new: Dump) -> str:
    before, after = account_of(old), account_of(new)
    comparison = diff_data.comparison_of(before, after)
    return page_of(diff_data.encode(comparison, before, after), comparison, after)


def page_of(diff: Row, comparison: Comparison, after: ProcessAccount) -> str:
    drawn, sites = libraries.installed(), _flame_sites(comparison)
    is_user = after.analysis.user_code.is_user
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
    above = [
        tag("span.chip", "difference"),
        overview.identity(diff["new"]["program"] or "python", diff["new"]),
    ]
    header = overview.header(above, diff["verdict"], [*diff["notes"], *([] if drawn else [NO_CHARTS])])
    first_screen = tag("div.columns", tag("div", _findings(diff)), _totals(diff["old"], diff["new"]))
    title = f"{diff['new']['program'] or 'python'}: difference"
    return page(title, [("top", "Summary"), *sections], [header, first_screen, sections.values()], data)


def _flame_sites(comparison: Comparison) -> list[charts.FlameSite]:
    return [
        charts.FlameSite(stack, (max(growth, 0), max(-growth, 0), before, after))
        for line in comparison.lines
        for stack, before, after, growth in line.stacks
    ]


def _findings(diff: Row) -> list[Content]:
    """The owners that the text tells of, in its order, and after the first the lines that grew most."""
    owners = diff_text.main_changes(diff["owners"], diff_text.MOST_OWNERS)
    cards: list[Content] = [_owner_card(row, first=row is owners[0]) for row in owners]
    lines = [
        (signed_size(line["growth_bytes"]), components.folded_site(line))
        for line in diff_text.main_changes(diff["sites"], _LINES_ON_A_CARD)
        if line["growth_bytes"] > 0
    ]
    if lines:
        card = tag("article", tag("h3", "The lines that grew most"), components.facts(*lines))
        cards.insert(int(bool(owners) and owners[0]["growth_bytes"] > 0), card)
    if nothing := diff_text.no_growth(diff):
        cards.insert(0, tag("article", tag("h3", nothing)))
    return cards


def _owner_card(row: Row, first: bool) -> Markup:
    title = diff_text.how_it_changed(row)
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


def _sizes(before: int, after: int) -> list[Markup]:
    return [_change(after - before), bytes_cell(before), bytes_cell(after)]


def _change(change: int, most: int = 0) -> Markup:
    style = "td.number.grew" if change > 0 else "td.number.shrank" if change else "td.number"
    return tag(style, signed_size(change), bar(abs(change), most) if most else None, data_value=change)


def _count_change(change: int) -> Markup:
    return tag("td.number", f"{change:+,}", data_value=change)


def _changes(rows: Sequence[Row]) -> list[list[Markup]]:
    most = max(abs(row["growth_bytes"]) for row in rows)
    unclear = tag("td.number.muted", "within the error", data_value=0)
    return [
        [
            _change(row["growth_bytes"], most) if row["growth_bytes"] else unclear,
            bytes_cell(row["old_bytes"]),
            bytes_cell(row["new_bytes"]),
        ]
        for row in rows
    ]


def _lines(rows: Sequence[Row]) -> Markup:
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
        [tag("td", tag("code", name)), *sizes, _count_change(row["new_count"] - row["old_count"])]
        for row, name, sizes in zip(rows, type_names(rows), _changes(rows), strict=True)
    )
    field = components.type_filter()
    headings = ["Type", "#Change", "#Before", "#After", "#Objects"]
    return section("types", "Types", "The objects' own sizes, by type.", field, table(headings, cells))

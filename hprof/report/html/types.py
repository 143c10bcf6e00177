"""The table of types. The larger ones open to who holds their objects, and the lines that made them."""

from collections.abc import Sequence

from hprof.analysis.account.process_account import ProcessAccount
from hprof.analysis.queries.by_type.holders import TypeHolder, TypeHolders, type_holders
from hprof.report import layout
from hprof.report.formatting import counted, size, type_names
from hprof.report.html import components
from hprof.report.html.components import Row
from hprof.report.html.markup import Content, Markup, bar, bytes_cell, count_cell, section, table, tag
from hprof.report.site_encoder import SiteEncoder

_MOST_TYPES = 300
_MOST_OPENING = 100
_MOST_CHARACTERS = 400_000  # in all that the types open to
_MOST_LINES = 3
_NO_ROOT = {"unrooted": ", held by C code or a hidden cycle", "garbage": ", garbage"}


def types(account: ProcessAccount, rows: Sequence[Row], heap: Row) -> Markup:
    insides = _insides(account, rows[:_MOST_OPENING])
    cells = (
        [
            tag("td", _name(name, row, insides.get(number))),
            count_cell(row["count"]),
            bytes_cell(row["shallow_bytes"], bar(row["shallow_bytes"], heap["bytes"])),
            bytes_cell(row["retained_bytes"], bar(row["retained_bytes"], heap["bytes"])),
        ]
        for number, (row, name) in enumerate(zip(rows[:_MOST_TYPES], type_names(rows), strict=False))
    )
    return section(
        "types",
        "Types",
        f"{heap['objects']:,} objects take {size(heap['bytes'])}. "
        "A type's retained size adds what only its objects keep alive. Open a type for its holders and lines"
        + (", or ask `hprof why` about a smaller one." if len(insides) < len(rows) else "."),
        components.type_filter(),
        table(["Type", "#Objects", "#Own size", "#Retained"], cells),
        components.left_out(rows, _MOST_TYPES, "types"),
    )


def _name(name: str, row: Row, inside: Markup | None) -> Markup:
    if inside is None:
        return tag("code", name)
    link = tag("a", "Find in Owners", href="#owners", data_find=row["name"].rpartition("<locals>.")[2])
    return tag("details.type", tag("summary", tag("code", name)), inside, link)


def _insides(account: ProcessAccount, rows: Sequence[Row]) -> dict[int, Markup]:
    encoder, names = SiteEncoder(account.analysis.contents), [(row["name"], row["module"]) for row in rows]
    insides, room = {}, _MOST_CHARACTERS
    for number, found in enumerate(type_holders(account.analysis.tree, names, account.profile.sample_rows())):
        inside = components.facts(("kept by", _holders(found)), ("allocated", _lines(found, encoder)))
        if (room := room - len(inside)) < 0:
            break
        insides[number] = inside
    return insides


def _holders(found: TypeHolders) -> Content:
    more = found.other_paths and tag("div.muted", f"and {counted(found.other_paths, 'smaller path')}")
    return [*map(_holder, found.holders), more] if more else [*map(_holder, found.holders)]


def _holder(holder: TypeHolder) -> Markup:
    words = f"{counted(holder.objects, 'object')} with {size(holder.bytes)}{_NO_ROOT.get(holder.kind, '')}"
    return tag("div", components.path(holder.path), tag("div.muted", words))


def _lines(found: TypeHolders, encoder: SiteEncoder) -> Content:
    lines = layout.major_lines(encoder.lines(found.sites, _MOST_LINES, only_live=True), _MOST_LINES)
    return components.lines(lines) or tag("span.muted", "None of these objects was sampled.")

"""The sections below the charts: lines, owners, types, resident memory, threads and processes."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count, islice

from hprof.report import layout
from hprof.report.formatting import counted, size
from hprof.report.html import components, overview
from hprof.report.html.components import Row
from hprof.report.html.markup import (
    Content,
    Markup,
    bar,
    bytes_cell,
    count_cell,
    percent,
    section,
    table,
    tag,
)
from hprof.report.story import DeathRow, Story
from hprof.report.wording.copies import private_and_shared

_MOST_LINES = 50
_MOST_THREADS = 60
_MOST_PROCESSES = 200
_MOST_DETAILED = 12
_MOST_TREE_ROWS = 2500
_DEEPEST = 60
_MEASURES = ("live_bytes", "peak_bytes", "allocated_bytes")
_SPACE_NAMES = {"thread_stacks": "thread stacks", "shared_memory": "shared memory", "other_spaces": "other"}
_STATES = {"python": "running Python", "native": "in native code", "gc": "collecting garbage"}


def lines(rows: Sequence[Row]) -> Markup:
    cells = (
        [
            tag(
                "td", components.folded_site(line, tag("span.muted", " · native") if line["native"] else None)
            ),
            tag(
                "td.number",
                layout.estimate(line),
                bar(line["live_bytes"], rows[0]["live_bytes"]),
                data_value=line["live_bytes"],
            ),
            bytes_cell(line["peak_bytes"]),
            bytes_cell(line["allocated_bytes"]),
        ]
        for line in _leading_lines(rows)
    )
    return section(
        "lines",
        "Lines",
        "Which lines allocated the memory, estimated from samples. Open one for its largest stack.",
        table(["Line", "#Live", "#Peak", "#Total"], cells),
        components.left_out(rows, _MOST_LINES, "lines"),
    )


def _leading_lines(rows: Sequence[Row]) -> list[Row]:
    """The table can be sorted by each measure, so it has the leaders of each. Their order is kept."""
    columns = ([-row[measure] for row in rows] for measure in _MEASURES)
    rankings = (sorted(range(len(rows)), key=column.__getitem__) for column in columns)
    in_turn = dict.fromkeys(chain.from_iterable(zip(*rankings, strict=True)))
    return [rows[number] for number in sorted(islice(in_turn, _MOST_LINES))]


def owners(by_path: Row, dominators: Row) -> Markup:
    def label(node: Row) -> Content:
        return tag("code" if node["type"] else "span.muted", components.objects_spelled_out(node["name"]))

    return section(
        "owners",
        "Owners",
        "Who keeps what alive. Open a row for what it holds. A shared object is under one of its owners. "
        "`hprof why` gives the whole path to objects that are not shown.",
        tag(
            "div.controls",
            tag("input", id="owners-search", type="search", placeholder="Find", aria_label="Find an owner"),
            tag("span.muted", id="owners-found", role="status"),
        ),
        _tree(by_path, "retained_bytes", label),
        tag(
            "details",
            tag("summary", "Dominator tree: what would be freed with each object"),
            tag("p.hint", "Here an object with several owners is under the nearest one that all paths pass."),
            _tree(dominators, "retained_bytes", label),
            id="dominators",
        ),
    )


def spaces(root: Row) -> Markup:
    def label(node: Row) -> Content:
        sizes = {"in use": "used_bytes", "free": "available_bytes", "reserved": "size_bytes"}
        words = [f"{size(node[key])} {word}" for word, key in sizes.items() if node.get(key)]
        return [_SPACE_NAMES.get(node["name"], node["name"]), tag("span.muted", " ", ", ".join(words))]

    return section(
        "resident",
        "Resident memory",
        "All that the system counts against the process (its RSS), by allocator and mapping.",
        _tree(root, "resident_bytes", label),
    )


def _tree(root: Row, key: str, label: Callable[[Row], Content]) -> Markup:
    """Rows that open with no script. Those that hold a third of the whole start open."""
    whole = root[key] or 0
    numbers = count()

    def rows(nodes: Sequence[Row], depth: int) -> Iterator[Markup]:
        for number, node in enumerate(nodes):
            amount = node[key] or 0
            if depth > _DEEPEST or (next(numbers) > _MOST_TREE_ROWS and amount < whole / 100):
                cut = tag("span.label.muted", f"({counted(len(nodes) - number, 'more row')}, not shown)")
                yield tag("div.row", tag("span.amount"), bar(0, 0), cut, style=f"--depth:{depth}")
                return
            cells = [tag("span.amount", size(amount)), bar(amount, whole), tag("span.label", label(node))]
            place = {"style": f"--depth:{depth}", "title": percent(amount, whole)}
            if node["children"]:
                inside = list(rows(node["children"], depth + 1))
                yield tag("details", tag("summary.row", cells, **place), inside, open=3 * amount > whole)
            else:
                yield tag("div.row", cells, **place)

    return tag("div.tree.scroll", rows(root["children"], 0))


def threads(rows: Sequence[Row]) -> Markup:
    cells = (
        [
            tag("td", row["name"] or "(no name)", tag("span.muted", f" · {row['thread_id']}")),
            tag("td", _STATES.get(row["state"], row["state"])),
            tag("td", components.folded_site(row) if row["stack"] else None),
        ]
        for row in rows[:_MOST_THREADS]
    )
    more = tag("p.hint", f"And {len(rows) - _MOST_THREADS:,} more.") if len(rows) > _MOST_THREADS else None
    explanation = "What each thread was doing at that moment."
    return section("threads", "Threads", explanation, table(["Thread", "State", "Where"], cells), more)


def processes(story: Story) -> Markup:
    rows = story.processes
    top = max(row.rss_bytes for row in rows)
    cells = (
        [
            tag(
                "td", f"{row.name}, pid {row.pid}", tag("strong", " (this page)") if row.is_reported else None
            ),
            tag(
                "td",
                overview.chip(row.state),
                row.sharing and tag("div.muted", private_and_shared(row.sharing)),
            ),
            bytes_cell(row.rss_bytes, bar(row.rss_bytes, top)),
            bytes_cell(row.live_bytes),
            tag("td", tag("span.piece", row.growth) if row.growth else None),
            tag(
                "td",
                row.suspect or tag("span.muted", "no suspect"),
                components.lines(row.lines[:1]) if number < _MOST_DETAILED else None,
            ),
        ]
        for number, row in enumerate(rows[:_MOST_PROCESSES])
    )
    return section(
        "processes",
        "Processes",
        f"{story.processes_title}. For a page on another one, add `--pid PID`.",
        table(["Process", "State", "#RSS", "#Live", "Growth", "First suspect, and largest line"], cells),
        components.left_out(rows, _MOST_PROCESSES, "processes"),
        tag("div.files", components.facts(("Most alive in all", components.lines(story.merged_lines)))),
    )


def deaths(title: str, rows: Sequence[DeathRow]) -> Markup:
    cells = (
        [tag("td", row.cause), count_cell(row.count), tag("td", row.detail)] for row in rows[:_MOST_PROCESSES]
    )
    causes = table(["Cause", "#Deaths", "Details"], cells, sortable=False)
    return section("deaths", "Deaths", title, causes, components.left_out(rows, _MOST_PROCESSES, "causes"))

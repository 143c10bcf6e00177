"""The dicts and lists that a `Dump` gives. They differ from plain ones only in how they are shown."""

import os
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from hprof.analysis.graph.labels import shortened
from hprof.analysis.notebook import thresholds
from hprof.analysis.notebook.lines import cell_lines
from hprof.dumpfile.model import Frame
from hprof.report import diff_text, layout
from hprof.report.formatting import counted, date, printable, signed_size, size
from hprof.report.notebook.card import Card, Item, as_html, as_text
from hprof.report.notebook.kernel import place_text
from hprof.system.cells import Cell, cells_of

Row = Mapping[str, Any]

_MOST = 3
_LONGEST_REPR = 240
_EDITED = (LookupError, TypeError, AttributeError, ValueError)  # a program may change what it was given


class _Shown:
    def _card(self) -> Card:
        raise NotImplementedError

    def _card_unless_edited(self) -> Card | None:
        try:
            return self._card()
        except _EDITED:
            return None

    def __repr__(self) -> str:
        if (card := self._card_unless_edited()) is None:
            return super().__repr__()
        return f"<hprof {type(self).__name__.lower()}: {shortened(printable(card.headline), _LONGEST_REPR)}>"

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        card = self._card_unless_edited()
        printer.text(as_text(card) if card else repr(self))

    def _repr_html_(self) -> str | None:
        card = self._card_unless_edited()
        return as_html(card) if card else None


class _ShownDict(_Shown, dict[str, Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a copy is a plain dict, which opens without hprof."""
        return dict, (), None, None, iter(self.items())


class Report(_ShownDict):
    def _card(self) -> Card:
        suspects, cells = self["suspects"], _cells_for(self["process"])
        whole = max(self["process"]["rss_bytes"], 1)
        items = [
            Item(each["summary"], _facts(each, cells), each["retained_bytes"] / whole)
            for each in suspects[:_MOST]
        ]
        advice = [f"Could save {size(each['saving_bytes'])}: {each['text']}" for each in self["advice"][:1]]
        notes = [*advice, *self["notes"][:_MOST], *_more(suspects, "suspect"), _keys(self)]
        return Card(self["verdict"], items, notes)


class Diff(_ShownDict):
    def _card(self) -> Card:
        items = [
            Item(diff_text.how_it_changed(owner), {"kept by": layout.wrapped_path(owner["path"])})
            for owner in diff_text.main_changes(self["owners"], _MOST)
        ]
        cells = _cells_for(self["new"])
        if lines := diff_text.main_changes(self["sites"], _MOST):
            texts = [f"{_place(line, cells)}    {signed_size(line['growth_bytes'])}" for line in lines]
            items.append(Item("By line", {"allocated": texts}))
        notes = [*filter(None, [diff_text.no_growth(self)]), *self["notes"], _keys(self)]
        return Card(self["verdict"], items, notes)


class Why(_Shown, list[dict[str, Any]]):
    def __init__(self, rows: Sequence[dict[str, Any]] = (), process: Row | None = None) -> None:
        super().__init__(rows)
        self._process = process or {}

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)

    def _card(self) -> Card:
        whole, cells = sum(each["retained_bytes"] for each in self), _cells_for(self._process)
        items = [
            Item(
                f"{'about ' * (each['estimated'] and each['count'] > 1)}{each['count']:,} {each['type']}, "
                f"holding {'about ' * each['estimated']}{size(each['retained_bytes'])}",
                _facts(each, cells),
                each["retained_bytes"] / max(whole, 1),
            )
            for each in self[:_MOST]
        ]
        headline = f"{size(whole)} is kept alive by {counted(len(self), 'path')}."
        return Card(headline if self else "No such objects were found.", items, _more(self, "path"))


def dump_html(path: str, process: Row, has_graph: bool, is_complete: bool) -> str:
    """It takes no analysis, so that showing a large dump is quick."""
    who = f"{process['program'] or 'python'} (pid {process['pid']})"
    has = "its objects and allocation sites" if has_graph else "only allocation sites"
    facts = {"file": [path], "written": [date(process["time_ns"])] if process.get("time_ns") else []}
    item = Item(f"It has {has}{'' if is_complete else ', and was cut short'}.", facts)
    hint = "Try `.report()`" + ', `.why("dict")`' * has_graph + " or `.diff(older)`."
    return as_html(Card(f"A dump of {who} at {size(process['rss_bytes'])}.", [item], [hint]))


def _facts(holding: Row, cells: Mapping[str, Cell]) -> dict[str, list[str]]:
    lines: Counter[str] = Counter()
    for site in holding["sites"]:
        lines[_place(site, cells)] += site["live_bytes"]
    least = lines.total() * thresholds.LEAST_LINE_SHARE
    stored = holding.get("stored_at")
    return {
        "kept by" if holding["kind"] == "retained" else holding["kind"]: layout.wrapped_path(holding["path"]),
        "and by": [line for path in holding["other_paths"][:_MOST] for line in layout.wrapped_path(path)],
        "stored by": [_place({"stack": [stored], "location": stored}, cells)] if stored else [],
        "allocated": [f"{text}    {size(live)}" for text, live in lines.most_common(_MOST) if live >= least],
    }


def _place(site: Row, cells: Mapping[str, Cell]) -> str:
    stack = [Frame(*(frame[field] for field in Frame._fields)) for frame in site["stack"]] if cells else []
    lines = cell_lines(stack, cells)
    return place_text(lines[0]) if lines else layout.place_and_source(site["location"])


def _cells_for(process: Row) -> dict[str, Cell]:
    """A dump has no source, but the kernel that it is of still has its cells."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython and process.get("pid") == os.getpid() else None
    return cells_of(shell) if shell else {}


def _more(rows: Sequence[object], noun: str) -> list[str]:
    return [f"And {counted(len(rows) - _MOST, f'more {noun}')}."] if len(rows) > _MOST else []


def _keys(data: Row) -> str:
    return f"This is a dict, and `.keys()` lists its {counted(len(data), 'key')}."

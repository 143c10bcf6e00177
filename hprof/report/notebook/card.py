"""The one layout of every display: a headline, a few items with labelled facts, and notes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hprof.report import layout
from hprof.report.html.markup import Content, Markup, prose, tag

# A notebook may strip style sheets, and has its own colours, light or dark.
_MUTED = "opacity:.7"
_CODE = (
    "background:none;padding:0;color:inherit;font-size:inherit;white-space:pre-wrap;overflow-wrap:anywhere"
)


class Item(NamedTuple):
    """`facts` has lines of code by their label, and `share` is the length of its bar."""

    title: str
    facts: Mapping[str, Sequence[str]]
    share: float | None = None


class Card(NamedTuple):
    headline: str
    items: Sequence[Item] = ()
    notes: Sequence[str] = ()


def as_text(card: Card) -> str:
    lines = [f"hprof: {card.headline}"]
    for item in card.items:
        lines += ["", f"  {item.title}"]
        lines += (line for label, texts in item.facts.items() for line in layout.labelled(label, texts))
    lines += [""] * bool(card.notes)
    return layout.finished([*lines, *(line for note in card.notes for line in layout.paragraph(note, 2))])


def as_html(card: Card) -> str:
    notes = (tag("div", prose(note), style=f"margin-top:6px;{_MUTED}") for note in card.notes)
    headline = tag("div", tag("strong", "hprof: ", card.headline))
    # The classes keep MathJax from reading the program's dollar signs as formulas.
    whole = "div.tex2jax_ignore.mathjax_ignore"
    return str(tag(whole, headline, map(_item, card.items), notes, style="line-height:1.45"))


def _item(item: Item) -> Markup:
    rows = (
        tag(
            "div",
            tag("span", label, style=f"flex:0 0 6em;{_MUTED}"),
            tag("div", (tag("div", tag("code", text, style=_CODE)) for text in texts), style="min-width:0"),
            style="display:flex",
        )
        for label, texts in item.facts.items()
        if texts
    )
    return tag("div", _bar(item.share), tag("div", item.title), rows, style="margin-top:10px")


def _bar(share: float | None) -> Content:
    if share is None:
        return None
    filled = tag("div", style=f"height:4px;width:{min(max(share, 0), 1):.1%};background:#2b6fd6")
    return tag("div", filled, style="max-width:480px;margin-bottom:2px;background:#8883")

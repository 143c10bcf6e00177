"""Builds HTML in which every plain string is text: only what these functions return is markup."""

import html
import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from hprof.report.formatting import printable, size

_LONGEST_TEXT = 500


class Markup(str):
    """Text that is already HTML."""


Content: TypeAlias = "str | Iterable[Content] | None"


def shown(text: str) -> str:
    """Text from the program, with control characters spelled out and no longer than a page can use."""
    half = _LONGEST_TEXT // 2
    return printable(text if len(text) <= _LONGEST_TEXT else f"{text[:half]}…{text[-half:]}")


def join(content: Content) -> Markup:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return Markup(html.escape(shown(content)))
    return Markup("".join(map(join, content or ())))


def tag(selector: str, *content: Content, **attributes: str | int | bool | None) -> Markup:
    """`tag("td.number", "12", data_value=12)`. An attribute that is None or False is left out."""
    name, *classes = selector.split(".")
    if name in ("input", "select"):
        # After Back, a browser would put back the last choice, but only once the charts have been drawn.
        attributes["autocomplete"] = "off"
    words = [name, f'class="{" ".join(classes)}"'] if classes else [name]
    for key, value in attributes.items():
        if value is not None and value is not False:
            key = key.replace("_", "-")
            words.append(key if value is True else f'{key}="{html.escape(shown(str(value)))}"')
    end = "" if name in ("input", "meta", "link") else f"{join(content)}</{name}>"
    return Markup(f"<{' '.join(words)}>{end}")


def prose(text: str) -> Markup:
    """A sentence, in which backticks mark a command."""
    pieces = re.split("`([^`]+)`", text)
    return join(tag("code", piece) if number % 2 else piece for number, piece in enumerate(pieces))


def section(anchor: str, title: str, explanation: str, *content: Content) -> Markup:
    return tag("section", tag("h2", title), tag("p.hint", prose(explanation)), content, id=anchor)


def table(headings: Sequence[str], rows: Iterable[Iterable[Markup]], sortable: bool = True) -> Markup:
    """A heading that starts with # stands over numbers, and sorts by them."""
    heads = [
        tag("th.number", tag("button", text[1:], type="button") if sortable else text[1:], scope="col")
        if text.startswith("#")
        else tag("th", text, scope="col")
        for text in headings
    ]
    body = tag("tbody", (tag("tr", cells) for cells in rows))
    # On a narrow screen a row takes several lines, and each number has its heading beside it.
    labels = ";".join(f'--label-{n}:"{text[1:]} "' for n, text in enumerate(headings, 1) if text[0] == "#")
    return tag("div.scroll", tag("table", tag("thead", tag("tr", heads)), body, style=labels))


def bytes_cell(count: int | None, *after: Content) -> Markup:
    return tag("td.number", "" if count is None else size(count), after, data_value=count or 0)


def count_cell(count: int | None) -> Markup:
    return tag("td.number", "" if count is None else f"{count:,}", data_value=count or 0)


def bar(part: float, whole: float) -> Markup:
    share = min(max(part / whole, 0), 1) if whole else 0
    return tag("span.bar", tag("span", style=f"width:{share:.1%}"), aria_hidden="true")


def percent(part: float, whole: float) -> str:
    share = part / whole if whole else 0
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"

"""The plugins' advice: what to change, and what that would save."""

from collections.abc import Sequence

from hprof.report.html import components, markup
from hprof.report.html.markup import Markup, prose, tag
from hprof.report.wording.savings import ToldSaving


def section(savings: Sequence[ToldSaving]) -> Markup:
    explanation = "What to change, and about how much resident memory that would save."
    return markup.section("advice", "Advice", explanation, [_card(each) for each in savings])


def summary(savings: Sequence[ToldSaving]) -> Markup | None:
    """For the first screen: the pieces that the text has."""
    lines = [tag("div", prose(each.title)) for each in savings if each.is_told]
    link = tag("a", "What to change", href="#advice")
    return tag("article", components.facts(("Could save", [lines, link]))) if lines else None


def _card(saving: ToldSaving) -> Markup:
    body = components.facts(("Kept by", components.path(saving.path)), ("Change", prose(saving.change)))
    return tag("article.advice", tag("h3", prose(saving.title)), body)

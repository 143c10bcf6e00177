"""The answers of `%hprof` and `%%hprof` in words."""

import linecache
from collections.abc import Callable, Sequence

from hprof.analysis.graph.labels import shortened
from hprof.analysis.notebook.holdings import Holding, KernelAccount
from hprof.analysis.notebook.lines import CellLine, Line
from hprof.analysis.notebook.question import Holder
from hprof.analysis.notebook.thresholds import LEAST_BYTES, LEAST_LINE_SHARE
from hprof.dumpfile.model import Frame
from hprof.report import layout
from hprof.report.formatting import size
from hprof.report.notebook.card import Card, Item

_MOST_NAMES = 8
_COLLECT = "import gc; gc.collect()"
_TITLES = {
    "elsewhere": "is held outside the notebook's variables",
    "unrooted": "is held by C code, or by a cycle that the collector can't see",
    "garbage": "is garbage in reference cycles, not yet collected",
    "native": "is memory for which no owner was found",
}
_SMALLER = {
    "variables": "in smaller variables",
    "results": "in smaller results, which `%reset -f out` drops from Out",
    "other": "in modules, IPython and the like",
}


def card_of(account: KernelAccount) -> Card:
    items = [_item(holding, account.bytes) for holding in account.holdings]
    if account.peak_lines:
        items.insert(0, Item("The most that each line held", {"peak": _lines(account.peak_lines, _range)}))
    rest = "; ".join(f"{size(amount)} {_SMALLER[name]}" for name, amount in account.smaller.items())
    notes = [f"{'The rest' if account.holdings else 'That is'}: {rest}."] if rest else []
    if any(not holding.lines for holding in account.holdings):
        notes.append("Lines are known only for what was allocated after hprof had started.")
    return Card(_headline(account), items, notes)


def _headline(account: KernelAccount) -> str:
    rss = size(account.rss_bytes)
    if account.peak_bytes is None:
        return f"The kernel uses {rss}. The notebook holds {_about(account.notebook_bytes)} of it."
    freed = f" It freed {size(account.freed_bytes)} of older memory." if account.freed_bytes else ""
    peak = f"+{size(account.peak_bytes)}" if account.peak_bytes >= LEAST_BYTES else _about(0)
    return f"The cell peaked at {peak} and kept {_about(account.bytes)}.{freed} The kernel now uses {rss}."


def _about(amount: int) -> str:
    return size(amount) if amount >= LEAST_BYTES else f"less than {size(LEAST_BYTES)}"


def _item(holding: Holding, whole: int) -> Item:
    names = [_name(holder) for holder, _ in holding.holders]
    kept_by = []
    for number, (holder, what) in enumerate(holding.holders[:_MOST_NAMES]):
        kept_by += layout.wrapped_path([f"{names[number]} ({what})", *(() if number else holding.inside)])
        if aliases := (holder.variables + holder.results)[1:] if holder else []:
            kept_by.append(f"  {names[number]} is also {_listed(aliases)}")
    kept_by += [f"and {len(names) - _MOST_NAMES:,} more"] * (len(names) > _MOST_NAMES)
    facts = {
        "kept by": kept_by or layout.wrapped_path(holding.elsewhere),
        "and by": layout.wrapped_path(holding.elsewhere) if kept_by else [],
        "allocated": _lines(holding.lines, _estimate),
        "to free it": _letting_go(holding),
    }
    title = _TITLES.get(holding.kind) or f"is held by {_listed(names)}"
    title += ", and also outside the notebook" * bool(names and holding.elsewhere)
    return Item(f"{size(holding.bytes)} {title}", facts, holding.bytes / whole)


def _name(holder: Holder | None) -> str:
    if holder is None:
        return "the last traceback"
    return shortened(next(iter(holder.variables + holder.results), "an earlier result"))


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1:,} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def _letting_go(holding: Holding) -> list[str]:
    """Code for a cell. `%xdel` drops every name of an object, and IPython's own references to it too."""
    if holding.kind == "garbage":
        return [_COLLECT]
    holders = [holder for holder, _ in holding.holders if holder]
    plain = [name for holder in holders if not holder.handles for name in holder.variables]
    names = (name if name.isidentifier() else f"globals()[{name!r}]" for name in plain)
    code = [f"del {', '.join(names)}"] if plain else []
    for holder in (holder for holder in holders if holder.handles):
        name = next(filter(str.isidentifier, holder.variables + holder.handles), None)
        code += [f"%xdel {name}"] if name else [f"_unwanted = {holder.handles[0]}", "%xdel _unwanted"]
    if len(code) > 2 * _MOST_NAMES:
        code[2 * _MOST_NAMES :] = ["# and run %hprof again for the other holders"]
    if len(holders) < len(holding.holders):
        code += ["1 / 0  # IPython keeps a traceback until the next error", f"{_COLLECT}  # in the next cell"]
    elif holding.is_cyclic:
        code.append(_COLLECT)
    return code + ["# and make the holder outside the notebook let go"] * bool(code and holding.elsewhere)


def _estimate(line: Line) -> str:
    return layout.estimate({"live_bytes": line.bytes, "live_error": line.error})


def _range(line: Line) -> str:
    """A line's stacks may have peaked together, or one after another."""
    is_sure = line.largest_stack >= line.bytes * (1 - LEAST_LINE_SHARE)
    return size(line.largest_stack) if is_sure else f"{size(line.largest_stack)} to {size(line.bytes)}"


def _lines(lines: Sequence[Line], amount: Callable[[Line], str]) -> list[str]:
    texts = []
    for line in lines:
        texts.append(f"{place_text(line.place)}    {amount(line)}")
        texts += [f"  called from {place_text(line.caller)}"] if line.caller else []
    return texts


def place_text(place: CellLine | Frame | None) -> str:
    """As in `In[3], line 2 in load    return rows`."""
    if not isinstance(place, CellLine):
        source = linecache.getline(place.file, place.line).strip() if place and not place.native else ""
        return layout.place_and_source(place and place._asdict() | {"source": source})
    function = "" if place.function.startswith("<") else f" in {place.function}"
    return f"In[{place.cell}], line {place.line}{function}    {shortened(place.source, 60)}"

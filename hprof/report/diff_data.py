"""The answer of `hprof diff` as plain data."""

from operator import attrgetter
from typing import Any

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.account.process_account import ProcessAccount
from hprof.analysis.allocations.line_changes import LineChange
from hprof.analysis.queries.comparison import MOST_CHANGES, Comparison, compare, leading
from hprof.analysis.queries.growth import Growth
from hprof.report.data import SCHEMA
from hprof.report.formatting import duration, signed_size, size
from hprof.report.site_encoder import SiteEncoder
from hprof.report.wording.notes import the_filter

_GROWTH = attrgetter("growth_bytes")


def build(old_account: ProcessAccount, new_account: ProcessAccount) -> dict[str, Any]:
    return encode(comparison_of(old_account, new_account), old_account, new_account)


def comparison_of(old: ProcessAccount, new: ProcessAccount) -> Comparison:
    return compare(old.analysis, new.analysis, (old.profile, new.profile))


def encode(
    comparison: Comparison, old_account: ProcessAccount, new_account: ProcessAccount
) -> dict[str, Any]:
    old, new = old_account.analysis, new_account.analysis
    before, after = (_side(analysis) for analysis in (old, new))
    notes = [
        *(f"{each.contents.path} was cut short." for each in (old, new) if not each.contents.complete),
        *(f"{each.contents.path} has no object graph." for each in (old, new) if not each.contents.has_graph),
    ]
    if new_account.profile.is_filtered:
        notes.append(f"{the_filter(new_account.profile)} applies to lines, not to owners and types.")
    seconds = (after.get("time_ns", 0) - before.get("time_ns", 0)) / 1e9
    is_same = all(before.get(key) == after.get(key) for key in ("pid", "run"))
    if seconds < 0 and is_same:
        notes.append("The second file is the older one, so what grew is shown as shrinking.")
    change = after["rss_bytes"] - before["rss_bytes"]
    pids = after["pid"] if is_same else f"{before['pid']}, then {after['pid']}"
    who = f"{after['program'] or 'python'} (pid {pids})"
    span = f" in {duration(seconds)}" if is_same and seconds > 0 else ""
    return {
        "schema": SCHEMA,
        "verdict": f"{who} went from {size(before['rss_bytes'])} to {size(after['rss_bytes'])}{span}"
        f" ({signed_size(change)}).",
        "notes": notes,
        "old": before,
        "new": after,
        "types": [each._asdict() for each in leading(comparison.types, MOST_CHANGES, _GROWTH)],
        "owners": [each._asdict() for each in comparison.owners],
        "sites": _sites(comparison.lines, SiteEncoder(new.contents)),
    }


def gate(growth: Growth, most: int) -> str:
    """The sentence of `--fail-above`."""
    what = "The Python objects" if growth.is_of_objects else "Live memory, native memory included,"
    if growth.bytes <= 0:
        return f"{what} did not grow, and the limit is {size(most)}."
    change = f"{what} grew by {'' if growth.is_of_objects else 'about '}{size(growth.bytes)}"
    if growth.bytes <= most:
        return f"{change}, which is within the limit of {size(most)}."
    return f"{change}, which is {size(growth.bytes - most)} above the limit of {size(most)}."


def _side(analysis: FileAnalysis) -> dict[str, Any]:
    """The facts are those of the dump alone: a later death is no part of the difference."""
    facts = ProcessAccount(analysis, analysis.profile).facts()
    return facts | {"path": analysis.contents.path, "heap": analysis.heap_totals}


def _sites(lines: list[LineChange], encoder: SiteEncoder) -> list[dict[str, Any]]:
    """The lines that changed. What room is left goes to those that differ within their sampling error."""
    changed = leading(lines, MOST_CHANGES, _GROWTH)
    unclear = [line for line in lines if not line.growth_bytes and line.old_bytes != line.new_bytes]
    return [
        {
            "stack": encoder.stack(line.stacks[0].stack),
            "location": encoder.location(line.stacks[0].stack),
            **{key: value for key, value in line._asdict().items() if key != "stacks"},
        }
        for line in sorted(changed + unclear[: MOST_CHANGES - len(changed)], key=_GROWTH, reverse=True)
    ]

"""The answer of `hprof diff` as plain data."""

from collections import defaultdict
from typing import Any

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.account.process_account import ProcessAccount
from hprof.analysis.owners.diff import entry_count, owner_changes, path_of_change
from hprof.dumpfile.model import Site
from hprof.report.data import SCHEMA
from hprof.report.formatting import duration, signed_size, size
from hprof.report.site_encoder import SiteEncoder

_MOST_CHANGES = 100


def build(old_account: ProcessAccount, new_account: ProcessAccount) -> dict[str, Any]:
    old, new = old_account.analysis, new_account.analysis
    has_graphs = old.contents.has_graph and new.contents.has_graph
    before, after = (_side(analysis) for analysis in (old, new))
    notes = [
        *(f"{each.contents.path} was cut short." for each in (old, new) if not each.contents.complete),
        *(f"{each.contents.path} has no object graph." for each in (old, new) if not each.contents.has_graph),
    ]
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
        "types": _ends(_types(old, new)) if has_graphs else [],
        "owners": _ends(_owners(old, new)) if has_graphs else [],
        "sites": _sites(new, old_account.profile.sites(), new_account.profile.sites()),
    }


def _side(analysis: FileAnalysis) -> dict[str, Any]:
    """The facts are those of the dump alone: a later death is no part of the difference."""
    facts = ProcessAccount(analysis, analysis.profile).facts()
    return facts | {"path": analysis.contents.path, "heap": analysis.heap_totals}


def _growth(old_bytes: int, new_bytes: int) -> dict[str, int]:
    return {"old_bytes": old_bytes, "new_bytes": new_bytes, "growth_bytes": new_bytes - old_bytes}


def _ends(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The most growth first; of too many, those that changed least are left out."""
    changed = sorted((row for row in rows if row["growth_bytes"]), key=lambda row: -abs(row["growth_bytes"]))
    return sorted(changed[:_MOST_CHANGES], key=lambda row: -row["growth_bytes"])


def _types(old: FileAnalysis, new: FileAnalysis) -> list[dict[str, Any]]:
    sides: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(lambda: [(0, 0), (0, 0)])
    for side, analysis in enumerate((old, new)):
        for each in analysis.types:
            sides[each.name, each.module][side] = each.objects, each.bytes
    return [
        {"name": name, "module": module, "old_count": before[0], "new_count": after[0]}
        | _growth(before[1], after[1])
        for (name, module), (before, after) in sides.items()
    ]


def _owners(old: FileAnalysis, new: FileAnalysis) -> list[dict[str, Any]]:
    changes = sorted(owner_changes(old.tree, new.tree), key=lambda change: -abs(change.bytes))
    rows = []
    for change in changes[:_MOST_CHANGES]:
        holder, _, path, holder_step, _ = path_of_change(change)
        old_bytes = max(change.old.bytes if change.old else 0, -change.bytes)
        rows.append(
            {
                "kind": holder.tree.kind(holder.node),
                "path": path,
                "holder_step": holder_step,
                "old_count": entry_count(change.old),
                "new_count": entry_count(change.new),
            }
            | _growth(old_bytes, old_bytes + change.bytes)
        )
    return rows


def _sites(analysis: FileAnalysis, old: list[Site], new: list[Site]) -> list[dict[str, Any]]:
    sides: dict[tuple[Any, ...], list[float]] = defaultdict(lambda: [0, 0, 0])
    for side, sites in enumerate((old, new)):
        for site in sites:
            sums = sides[site.stack, site.native, site.heap]
            sums[side] += site.live_bytes
            sums[2] += site.live_error**2
    changes = _ends(
        [
            {"stack": stack, "native": native, "heap": heap, "error_bytes": round(variance**0.5)}
            | _growth(int(before), int(after))
            for (stack, native, heap), (before, after, variance) in sides.items()
        ]
    )
    encoder = SiteEncoder(analysis.contents)
    return [
        row | {"stack": encoder.stack(row["stack"]), "location": encoder.location(row["stack"])}
        for row in changes
    ]

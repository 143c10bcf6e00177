"""The answers of `hprof why` and `hprof diff` as plain data."""

from collections import defaultdict
from typing import Any, SupportsIndex

import numpy as np

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.graph.labels import object_text, type_name
from hprof.analysis.owners.diff import entry_count, owner_changes, path_of_change
from hprof.analysis.owners.path_text import folded, path_to
from hprof.analysis.queries import objects
from hprof.analysis.queries import why as holders
from hprof.dumpfile.model import Site
from hprof.dumpfile.schema import ObjectFlag
from hprof.report.data import SCHEMA, process_facts
from hprof.report.formatting import duration, signed_size, size
from hprof.report.site_encoder import SiteEncoder

_SITES_EACH = 10
_OTHER_PATHS = 8
_MOST_CHANGES = 100


def why(analysis: FileAnalysis, what: str | int | None, profile: Profile) -> list[dict[str, Any]]:
    tree, blocks, encoder = analysis.tree, analysis.blocks, SiteEncoder(analysis.contents)
    passing = profile.sample_rows()
    if what is None:
        holdings = holders.of_samples(tree, passing)
    elif isinstance(what, SupportsIndex):
        holdings = [_one(analysis, objects.node_at(analysis, int(what)))]
    elif not len(nodes := objects.nodes_of_type(analysis, what)):
        holdings = []
    elif profile.is_filtered:
        holdings = holders.of_samples(tree, passing[np.isin(blocks.owner[passing], nodes)])
    else:
        holdings = holders.of_nodes(tree, nodes)
    return [
        {
            "kind": tree.kind(holding.node),
            "type": type_name(analysis.graph, holding.node),
            "id": int(analysis.graph.address[holding.node]),
            "count": holding.objects,
            "estimated": profile.is_filtered
            or what is None
            or bool(analysis.graph.flags[holding.node] & ObjectFlag.SAMPLED_ONLY),
            "retained_bytes": holding.bytes,
            "path": holding.path,
            "other_paths": holding.other_paths,
            "sites": [
                encoder.site(site)
                for site in blocks.sites(np.intersect1d(holding.rows, passing))[:_SITES_EACH]
            ],
        }
        for holding in holdings
    ]


def _one(analysis: FileAnalysis, node: int) -> holders.Holding:
    """The other paths are through each further referrer that the object does not itself keep alive."""
    tree, graph = analysis.tree, analysis.graph
    path = path_to(tree, node)
    others: list[list[str]] = []
    for name, referrer, weak in objects.Object(analysis, node).referrers(most=1000):
        if weak or tree.reach[referrer._node] != tree.reach[node] or tree.is_below(referrer._node, node):
            continue
        what = object_text(graph, node)
        other = folded([*referrer.path(), f"{name} ({what})" if name else what])
        if other not in (path, *others):
            others.append(other)
        if len(others) == _OTHER_PATHS:
            break
    group = tree.group[node : node + 1]
    is_alone = tree.count[group[0]] == 1
    owners = analysis.blocks.owner
    inside = tree.subtrees(group)[tree.group[owners]] & (owners > 0) if is_alone else owners == node
    return holders.Holding(node, 1, int(graph.retained[node]), path, others, np.flatnonzero(inside))


def diff(old: FileAnalysis, new: FileAnalysis, old_profile: Profile, new_profile: Profile) -> dict[str, Any]:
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
        "sites": _sites(new, old_profile.sites(), new_profile.sites()),
    }


def _side(analysis: FileAnalysis) -> dict[str, Any]:
    heap = {
        "objects": sum(each.objects for each in analysis.types),
        "bytes": sum(each.bytes for each in analysis.types),
    }
    facts = process_facts(analysis, None, {})
    return facts | {"path": analysis.contents.path, "heap": heap if analysis.contents.has_graph else None}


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

"""The answers of `hprof why` and `hprof diff` as plain data."""

from collections import defaultdict
from typing import Any, SupportsIndex

import numpy as np

from hprof.analysis.account.file_analysis import Study
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.graph.labels import object_text, type_name
from hprof.analysis.owners.diff import describe_change, entries, owner_changes
from hprof.analysis.owners.ownership import KINDS
from hprof.analysis.owners.path_text import folded, path_to
from hprof.analysis.queries import objects
from hprof.analysis.queries import why as holders
from hprof.dumpfile.model import Site
from hprof.dumpfile.schema import ObjectFlag
from hprof.report.data import SCHEMA, process_facts
from hprof.report.formatting import duration, signed_size, size
from hprof.report.site_encoder import Rows

_SITES_EACH = 10
_OTHER_PATHS = 8
_MOST_CHANGES = 100


def why(study: Study, what: str | int | None, profile: Profile) -> list[dict[str, Any]]:
    tree, blocks, rows = study.tree, study.blocks, Rows(study.contents)
    passing = profile.sample_rows()
    if what is None:
        holdings = holders.of_samples(tree, passing)
    elif isinstance(what, SupportsIndex):
        holdings = [_one(study, objects.node_at(study, int(what)))]
    elif not len(nodes := objects.nodes_of_type(study, what)):
        holdings = []
    elif profile.is_filtered:
        holdings = holders.of_samples(tree, passing[np.isin(blocks.owner[passing], nodes)])
    else:
        holdings = holders.of_nodes(tree, nodes)
    return [
        {
            "kind": KINDS[int(tree.reach[holding.node])],
            "type": type_name(study.graph, holding.node),
            "id": int(study.graph.address[holding.node]),
            "count": holding.objects,
            "estimated": profile.is_filtered
            or what is None
            or bool(study.graph.flags[holding.node] & ObjectFlag.SAMPLED_ONLY),
            "retained_bytes": holding.bytes,
            "path": holding.path,
            "other_paths": holding.other_paths,
            "sites": [
                rows.site(site) for site in blocks.sites(np.intersect1d(holding.rows, passing))[:_SITES_EACH]
            ],
        }
        for holding in holdings
    ]


def _one(study: Study, node: int) -> holders.Holding:
    """The other paths are through each further referrer that the object does not itself keep alive."""
    tree, graph = study.tree, study.graph
    path = path_to(tree, node)
    others: list[list[str]] = []
    for name, referrer, weak in objects.Object(study, node).referrers(most=1000):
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
    owners = study.blocks.owner
    inside = tree.subtrees(group)[tree.group[owners]] & (owners > 0) if is_alone else owners == node
    return holders.Holding(node, 1, int(graph.retained[node]), path, others, np.flatnonzero(inside))


def diff(old: Study, new: Study, old_profile: Profile, new_profile: Profile) -> dict[str, Any]:
    has_graphs = old.contents.has_graph and new.contents.has_graph
    before, after = (_side(study) for study in (old, new))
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


def _side(study: Study) -> dict[str, Any]:
    heap = {
        "objects": sum(each.objects for each in study.types),
        "bytes": sum(each.bytes for each in study.types),
    }
    facts = process_facts(study, None, {})
    return facts | {"path": study.contents.path, "heap": heap if study.contents.has_graph else None}


def _growth(old_bytes: int, new_bytes: int) -> dict[str, int]:
    return {"old_bytes": old_bytes, "new_bytes": new_bytes, "growth_bytes": new_bytes - old_bytes}


def _ends(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The most growth first; of too many, those that changed least are left out."""
    changed = sorted((row for row in rows if row["growth_bytes"]), key=lambda row: -abs(row["growth_bytes"]))
    return sorted(changed[:_MOST_CHANGES], key=lambda row: -row["growth_bytes"])


def _types(old: Study, new: Study) -> list[dict[str, Any]]:
    sides: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(lambda: [(0, 0), (0, 0)])
    for side, study in enumerate((old, new)):
        for each in study.types:
            sides[each.name, each.module][side] = each.objects, each.bytes
    return [
        {"name": name, "module": module, "old_count": before[0], "new_count": after[0]}
        | _growth(before[1], after[1])
        for (name, module), (before, after) in sides.items()
    ]


def _owners(old: Study, new: Study) -> list[dict[str, Any]]:
    changes = sorted(owner_changes(old.tree, new.tree), key=lambda change: -abs(change.bytes))
    rows = []
    for change in changes[:_MOST_CHANGES]:
        branch, _, path, holder_step, _ = describe_change(change)
        old_bytes = max(change.old.bytes if change.old else 0, -change.bytes)
        rows.append(
            {
                "kind": KINDS[int(branch.tree.reach[branch.node])],
                "path": path,
                "holder_step": holder_step,
                "old_count": entries(change.old),
                "new_count": entries(change.new),
            }
            | _growth(old_bytes, old_bytes + change.bytes)
        )
    return rows


def _sites(study: Study, old: list[Site], new: list[Site]) -> list[dict[str, Any]]:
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
    rows = Rows(study.contents)
    return [
        row | {"stack": rows.stack(row["stack"]), "location": rows.location(row["stack"])} for row in changes
    ]

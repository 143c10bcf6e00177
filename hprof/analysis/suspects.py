"""The suspects: what piles up, who holds it, where it was allocated, and which to look at first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from hprof.analysis import steps
from hprof.analysis.blocks import Blocks, Rows
from hprof.analysis.branches import FEW, Branch
from hprof.analysis.census import TypeCount, count_by_type
from hprof.analysis.graph import Reach
from hprof.analysis.growth import Growth, growth_of
from hprof.analysis.origins import Origins
from hprof.analysis.ownership import HIDDEN_CYCLE, KINDS, Ownership
from hprof.analysis.piles import Pile, Piles
from hprof.analysis.sharing import other_holders, path_through
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Frame, Site
from hprof.dumpfile.names import OUT_OF_MEMORY_REASONS

LEAST_BYTES = 3 << 20
_LEAST_SHARE = 0.05  # of all that is allocated
_LEAST_SHARE_IF_GROWING = 0.02
_LEAST_SHARE_IF_IMPORTED = 0.6
_LEAST_SHARE_OF_TIME = 0.15
_MOST = 10


@dataclass(eq=False)
class Suspect:
    """`count` objects of `type`, with `length` entries in all, hold the bytes: `path[holder_step]`."""

    kind: str
    type: str
    bytes: int
    rows: Rows = field(default_factory=lambda: np.empty(0, np.intp))
    count: int = 0
    length: int = 0
    address: int | None = None
    path: list[str] = field(default_factory=list)
    holder_step: int = 0
    other_paths: list[list[str]] = field(default_factory=list)
    made_of: list[TypeCount] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    growth: Growth | None = None
    is_growing: bool = False
    is_chain: bool = False
    is_hidden_cycle: bool = False


def find_suspects(
    contents: Contents, tree: Ownership | None, blocks: Blocks, origins: Origins
) -> list[Suspect]:
    """The suspects of a dump with a whole graph, or with samples; the likeliest leak first."""
    unowned = np.flatnonzero(blocks.is_block & (blocks.owner == 0))
    total = int(blocks.bytes[unowned].sum()) + (int(tree.bytes[0]) if tree else 0)
    least = max(LEAST_BYTES, int(total * _LEAST_SHARE_IF_GROWING))
    suspects = _held(tree, least) if tree else []
    if tree and not contents.complete:  # what seems to have no owner may have one beyond the cut
        suspects = [suspect for suspect in suspects if suspect.kind == "retained"]
        unowned = np.union1d(unowned, np.flatnonzero(tree.reach[blocks.owner] != Reach.ROOTED))
    suspects += _unowned(blocks, unowned, origins, least, tree is not None and contents.complete)
    for suspect in suspects:
        suspect.sites = blocks.sites(suspect.rows)
        suspect.growth = growth_of(blocks, suspect.rows, suspect.bytes, contents.table("timeline"))
    ran_out = contents.record("process").get("reason") in OUT_OF_MEMORY_REASONS
    suspects = [
        suspect
        for suspect in suspects
        if blocks.share(suspect.rows, origins.is_library_import) < 0.6
        or (ran_out and suspect.bytes > total * _LEAST_SHARE_IF_IMPORTED)
    ]
    return _ranked(suspects, blocks, origins, total, ran_out)


def suspects_from_sites(sites: Sequence[Site], origins: Origins) -> list[Suspect]:
    """All that a recorder file can say: which lines allocated the most."""
    by_line: dict[tuple[Frame | None, bool], list[Site]] = defaultdict(list)
    for site in sites:
        by_line[origins.location(site.stack), site.native].append(site)
    total = sum(site.live_bytes for site in sites)
    suspects = [
        Suspect("native" if native else "allocated", "", sum(site.live_bytes for site in same), sites=same)
        for (_, native), same in by_line.items()
        if not origins.is_library_import(same[0].stack)
    ]
    large = (suspect for suspect in suspects if suspect.bytes >= max(LEAST_BYTES, total * _LEAST_SHARE))
    return sorted(large, key=lambda suspect: -suspect.bytes)[:_MOST]


def _unowned(blocks: Blocks, rows: Rows, origins: Origins, least: int, has_graph: bool) -> list[Suspect]:
    lines: dict[Frame | None, int] = {}
    line_of = blocks.by_stack(rows, lambda stack: lines.setdefault(origins.location(stack), len(lines)))
    keys = line_of.astype(np.intp) * 2 + (blocks.native[rows] | (has_graph & (blocks.heap[rows] == 0)))
    sums = np.bincount(keys, blocks.bytes[rows])
    return [
        Suspect(
            *(
                "native" if key % 2 else "allocated",
                "malloc" if key % 2 else "",
                int(sums[key]),
                rows[keys == key],
            ),
            count=round(blocks.weight[rows[keys == key]].sum()),
        )
        for key in np.flatnonzero(sums >= least)
    ]


def _held(tree: Ownership, least: int) -> list[Suspect]:
    piles = Piles(tree, least)
    if not piles.found:
        return []
    blocks = tree.blocks
    families, family_of_group = _families(tree, piles)
    family_of_block = np.where(blocks.owner > 0, family_of_group[tree.group[blocks.owner]], -1)
    sizes = [sum(pile.bytes for pile in family) for family in families]
    made_of = count_by_type(tree, family_of_group, len(families))
    holders = other_holders(tree, family_of_group, sizes)
    suspects = []
    for number, family in enumerate(families):
        suspect = _describe(tree, family[0])
        suspect.bytes, suspect.made_of = sizes[number], made_of[number]
        suspect.rows = np.flatnonzero(family_of_block == number)
        others = [_describe(tree, pile).path for pile in family[1:4]]
        others += [path_through(branch, edge) for branch, edge in holders.get(number, [])[:3]]
        suspect.other_paths = [
            path for i, path in enumerate(others) if path not in (suspect.path, *others[:i])
        ]
        suspects.append(suspect)
    return suspects


def _families(tree: Ownership, piles: Piles) -> tuple[list[list[Pile]], np.ndarray]:
    """Piles of one kind that one stack allocated are one leak. Also gives each group's family, or -1."""
    blocks = tree.blocks
    pile_of_block = np.where(blocks.owner > 0, piles.of_group[tree.group[blocks.owner]], -1)
    families: dict[object, list[Pile]] = defaultdict(list)
    for number, pile in enumerate(piles.found):
        sites = blocks.sites(np.flatnonzero(pile_of_block == number))
        is_telling = bool(sites and sites[0].stack) and sites[0].live_bytes > pile.bytes * 0.3
        links = (
            branch for branch in pile.line() if branch.looped and branch.kind not in steps.CONTAINER_KINDS
        )
        if is_telling:
            families[tree.reach[pile.holder.node], sites[0].stack].append(pile)
        elif link := next(links, None):  # a chain that is held by both ends is found as two halves
            families[tree.reach[pile.holder.node], tree.graph.type[link.node]].append(pile)
        else:
            families[number].append(pile)
    largest_first = [sorted(family, key=lambda pile: -pile.bytes) for family in families.values()]
    family_of = {pile: number for number, family in enumerate(largest_first) for pile in family}
    return largest_first, np.array([*(family_of[pile] for pile in piles.found), -1], np.int32)[piles.of_group]


def _describe(tree: Ownership, pile: Pile) -> Suspect:
    graph = tree.graph
    inside = pile.line()
    shown = steps.shown([*pile.holder.lineage(), *inside[1:]])
    start = next(i for i, (branch, _) in enumerate(shown) if branch in inside or i == len(shown) - 1)
    at = start + _holder_among(shown[start:])
    holder, count = shown[at]
    path = steps.path_text(shown)
    if pile.is_scattered and start:
        path[start - 1] += f" and {len(pile.holder.groups) - 1:,} others"
    above = steps.folded(path[: at + 1], 12)
    reach = int(tree.reach[holder.node])
    members = tree.members(holder.groups[:1] if count == 1 else holder.groups)
    return Suspect(
        KINDS[reach],
        steps.type_name(graph, holder.node),
        pile.bytes,
        count=count,
        length=int(graph.length[members].max() if count == 1 else graph.length[members].sum(dtype=np.uint64)),
        address=int(graph.address[holder.node]),
        path=[*above, *steps.folded(path[at + 1 :], 7)],
        holder_step=len(above) - 1,
        is_chain=holder.looped > 0 and count > 1,
        is_hidden_cycle=reach == HIDDEN_CYCLE,
    )


def _holder_among(line: Sequence[tuple[Branch, int]]) -> int:
    """The first holder, unless it holds a chain, or a fixed cast of objects that each hold far more."""
    counts = [count for _, count in line]
    ratios = [below / above for above, below in pairwise(counts)]
    if len(line) < 2 or counts[0] > FEW:
        return 0
    if line[1][0].looped and line[1][0].kind not in steps.CONTAINER_KINDS:
        return 1
    graph = line[0][0].tree.graph
    are_definitions = graph.name[line[1][0].node] != 0
    widest = max(range(len(ratios)), key=ratios.__getitem__)
    if are_definitions and len(ratios) > 1:
        widest = max(range(1, len(ratios)), key=ratios.__getitem__)
    return (
        widest
        if ratios[widest] >= ratios[0] * (0.5 if are_definitions else 10) and ratios[widest] > 100
        else 0
    )


def _ranked(
    suspects: list[Suspect], blocks: Blocks, origins: Origins, total: int, ran_out: bool
) -> list[Suspect]:
    """What keeps growing comes before what is only large. A last burst is no trend, unless it was fatal."""
    times = blocks.time_ns[blocks.is_block]
    start, end = (int(times.min()), int(times.max())) if len(times) else (0, 0)
    recent = {each: each.growth for each in suspects if each.growth and each.growth.lasts(start, end)}
    trends = {
        each: growth
        for each, growth in recent.items()
        if growth.stop_ns - growth.start_ns >= (end - start) * _LEAST_SHARE_OF_TIME
        or blocks.share(each.rows, origins.is_callback) > 0.5
    }
    for each, growth in recent.items():
        is_overtaken = any(trend.start_ns >= growth.stop_ns for trend in trends.values())
        is_fatal = ran_out and each.bytes >= total * 2 * _LEAST_SHARE
        each.is_growing = is_fatal or (each in trends and not is_overtaken)
    kept = [each for each in suspects if each.is_growing or each.bytes >= total * _LEAST_SHARE]
    return sorted(kept, key=lambda each: (not each.is_growing, -each.bytes))[:_MOST]

"""The suspects: what piles up, who holds it, and where it was allocated."""

from itertools import takewhile
from operator import eq

import numpy as np

from hprof.analysis.allocations.blocks import Blocks, Rows
from hprof.analysis.graph.graph import Reach
from hprof.analysis.graph.labels import type_name
from hprof.analysis.owners.accumulation import Pile
from hprof.analysis.owners.holder_path import describe
from hprof.analysis.owners.owner_sets import FEW
from hprof.analysis.owners.ownership import HIDDEN_CYCLE, KINDS, Ownership
from hprof.analysis.owners.sharing import other_holders, other_paths
from hprof.analysis.owners.type_counts import TypeCount, count_by_type
from hprof.analysis.suspects import unowned
from hprof.analysis.suspects.growth import History
from hprof.analysis.suspects.ranking import LEAST_BYTES, LEAST_SHARE_IF_GROWING, Suspect, ranked
from hprof.analysis.suspects.same_leak import families_of
from hprof.analysis.suspects.search import Piles
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.names import OUT_OF_MEMORY_REASONS
from hprof.dumpfile.schema import ObjectFlag

_OTHER_PATHS = 3


def find_suspects(contents: Contents, tree: Ownership | None, blocks: Blocks) -> list[Suspect]:
    """The suspects of a dump with a graph, or with samples; the likeliest leak first."""
    loose = np.flatnonzero(blocks.is_block & (blocks.owner == 0))
    total = int(blocks.bytes[loose].sum()) + (int(tree.bytes[0]) if tree else 0)
    least = max(LEAST_BYTES, int(total * LEAST_SHARE_IF_GROWING))
    suspects = _held(tree, least) if tree else []
    if tree and not contents.complete:  # what seems to have no owner may have one beyond the cut
        suspects = [suspect for suspect in suspects if suspect.kind == "retained"]
        loose = np.union1d(loose, np.flatnonzero(tree.reach[blocks.owner] != Reach.ROOTED))
    suspects += unowned.from_samples(blocks, loose, least, tree is not None and contents.complete)
    history = History(contents, blocks)
    for suspect in suspects:
        suspect.sites = blocks.sites(suspect.rows)
        suspect.is_under_way = suspect.kind == "unrooted" and _is_under_way(suspect, blocks)
        suspect.growth = history.growth_of(suspect.rows, suspect.bytes)
    return ranked(suspects, blocks, total, contents.record("process").get("reason") in OUT_OF_MEMORY_REASONS)


def _is_frozen_garbage(tree: Ownership, node: int) -> bool:
    graph = tree.graph
    return bool(graph.flags[node] & ObjectFlag.FROZEN and graph.refcount[node] <= len(graph.referrers(node)))


def _is_under_way(suspect: Suspect, blocks: Blocks) -> bool:
    """What `list()`, `fetchall()` or `json.loads()` builds is on the C stack alone until the call returns."""
    if suspect.count > FEW or suspect.is_hidden_cycle or not suspect.sites:
        return False
    made = [frame for frame in reversed(suspect.sites[0].stack) if not frame.native]
    for thread in blocks.profile.threads():
        now = [frame for frame in reversed(thread.stack) if not frame.native]
        shared = sum(1 for _ in takewhile(bool, map(eq, made, now)))
        if shared and shared >= min(len(made), len(now)) - 2:
            return True
    return False


def _held(tree: Ownership, least: int) -> list[Suspect]:
    piles = Piles(tree, least)
    if not piles.found:
        return []
    families, family_of_group = families_of(tree, piles)
    family_of_block = tree.of_blocks(family_of_group)
    sizes = [sum(pile.bytes for pile in family) for family in families]
    made_of = count_by_type(tree, family_of_group, len(families))
    holders = other_holders(tree, family_of_group, sizes)
    suspects = []
    for number, family in enumerate(families):
        suspect = _suspect(tree, family[0], made_of[number], np.flatnonzero(family_of_block == number))
        suspect.bytes = sizes[number]
        parts = [describe(pile) for pile in family[1 : 1 + _OTHER_PATHS]]
        others = [part.path for part in parts if not part.is_chain and part.address != suspect.address]
        others += other_paths(family[0].holder, holders.get(number, []))
        distinct = [path for i, path in enumerate(others) if path not in (suspect.path, *others[:i])]
        suspect.other_paths = distinct[:_OTHER_PATHS]
        suspects.append(suspect)
    return suspects


def _suspect(tree: Ownership, pile: Pile, made_of: list[TypeCount], rows: Rows) -> Suspect:
    graph, blocks, told = tree.graph, tree.blocks, describe(pile, made_of)
    node = told.holder.node
    suspect = Suspect(
        KINDS[int(tree.reach[node])],
        type_name(graph, node),
        pile.bytes,
        rows,
        count=told.objects,
        length=told.length,
        address=told.address,
        path=told.path,
        holder_step=told.holder_step,
        made_of=made_of,
        is_frozen=tree.reach[node] == Reach.UNROOTED and _is_frozen_garbage(tree, node),
        is_chain=told.is_chain,
        is_hidden_cycle=tree.reach[node] == HIDDEN_CYCLE,
    )
    if graph.flags[node] & ObjectFlag.SAMPLED_ONLY and told.objects > 1 and len(told.path) == 1:
        suspect.is_estimate, suspect.length = True, 0
        suspect.count = blocks.typical_count(rows[blocks.is_object[rows]]) or told.objects
        suspect.path = [f"{suspect.count:,} {suspect.type}"]
    return suspect

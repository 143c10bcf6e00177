"""Suspects that objects hold, each with the path to its holder."""

import numpy as np

from hprof.analysis.allocations.blocks import Rows
from hprof.analysis.graph.examples import Examples
from hprof.analysis.graph.graph import Reach
from hprof.analysis.graph.labels import type_name
from hprof.analysis.owners.accumulation import Accumulation
from hprof.analysis.owners.bounds import fill_of
from hprof.analysis.owners.cycles.text import cut_places, remedy
from hprof.analysis.owners.garbage import HIDDEN_CYCLE
from hprof.analysis.owners.holder_path import HolderPath, holder_path
from hprof.analysis.owners.owner_sets import OwnerSet
from hprof.analysis.owners.ownership import Ownership
from hprof.analysis.owners.path_text import ring_from, with_ring
from hprof.analysis.owners.sharing import other_holders, other_paths
from hprof.analysis.owners.type_counts import TypeCount, count_by_type
from hprof.analysis.suspects.advice import Advice
from hprof.analysis.suspects.growth import GrowthHistory
from hprof.analysis.suspects.same_leak import group_by_leak
from hprof.analysis.suspects.search import Accumulations, Floors
from hprof.analysis.suspects.storing.line import storing_line
from hprof.analysis.suspects.suspect import Suspect
from hprof.dumpfile.schema import ObjectFlag

_OTHER_PATHS = 3


def from_tree(tree: Ownership, floors: Floors, history: GrowthHistory) -> list[Suspect]:
    """A suspect for each leak that is made of accumulations which are large enough."""
    accumulations = Accumulations(tree, floors, history)
    if not accumulations.found:
        return []
    leaks, leak_of_group = group_by_leak(tree, accumulations, history)
    leak_of_block = tree.of_blocks(leak_of_group)
    sizes = [sum(accumulation.bytes for accumulation in leak) for leak in leaks]
    made_of = count_by_type(tree, leak_of_group, len(leaks))
    holders = other_holders(tree, leak_of_group, sizes)
    suspects = []
    for number, leak in enumerate(leaks):
        suspect = _suspect(tree, leak[0], made_of[number], np.flatnonzero(leak_of_block == number))
        suspect.bytes = sizes[number]
        if suspect.bound and not all(fill_of(holder_path(part)) for part in leak[1:]):
            suspect.bound = None
        parts = [holder_path(accumulation) for accumulation in leak[1 : 1 + _OTHER_PATHS]]
        others = [part.path for part in parts if not part.is_chain and part.address != suspect.address]
        others += other_paths(leak[0].holder, holders.get(number, []))
        distinct = [path for i, path in enumerate(others) if path not in (suspect.path, *others[:i])]
        suspect.other_paths = distinct[:_OTHER_PATHS]
        if suspect.is_hidden_cycle:
            _show_cycle(tree, suspect, leak[0].holder)
        suspects.append(suspect)
    return suspects


def held_by(held: HolderPath, tree: Ownership, amount: int, made_of: list[TypeCount], rows: Rows) -> Suspect:
    return Suspect(
        tree.kind(held.holder.node),
        type_name(tree.graph, held.holder.node),
        amount,
        rows,
        count=held.objects,
        length=held.length,
        address=held.address,
        path=held.path,
        holder_step=held.holder_step,
        made_of=made_of,
        examples=_examples(held, tree),
        is_chain=held.is_chain,
    )


def _examples(held: HolderPath, tree: Ownership) -> list[str]:
    if not tree.graph.has_values:
        return []
    nodes = np.array([held.holder.node]) if held.objects == 1 else tree.members(held.holder.groups)
    return Examples(tree.graph, tree.parent_edge).of(nodes)


def _suspect(tree: Ownership, accumulation: Accumulation, made_of: list[TypeCount], rows: Rows) -> Suspect:
    graph, blocks, held = tree.graph, tree.blocks, holder_path(accumulation, made_of)
    node = held.holder.node
    suspect = held_by(held, tree, accumulation.bytes, made_of, rows)
    suspect.is_frozen = tree.reach[node] == Reach.UNROOTED and _is_frozen_garbage(tree, node)
    suspect.is_hidden_cycle = tree.reach[node] >= HIDDEN_CYCLE
    suspect.stored_at = storing_line(held, rows)
    if fill := fill_of(held):
        suspect.length, suspect.bound = fill
    sampled = blocks.bytes[rows] @ (graph.flags[blocks.owner[rows]] & ObjectFlag.SAMPLED_ONLY != 0)
    if sampled > accumulation.bytes / 2 and held.objects > 1 and len(held.path) == 1:
        suspect.is_estimate, suspect.length = True, 0
        suspect.count = blocks.typical_count(rows[blocks.is_object[rows]]) or held.objects
        suspect.path = [f"{suspect.count:,} {suspect.type}"]
    return suspect


def _show_cycle(tree: Ownership, suspect: Suspect, entries: OwnerSet) -> None:
    """The path goes once around the cycle before it goes on to the memory."""
    graph, cycle = tree.graph, tree.cycles.get(int(tree.reach[entries.node]))
    if cycle is None:
        return
    if ring := ring_from(tree, entries.node):
        suspect.path, suspect.ring_steps = with_ring(suspect.path, ring), len(ring) + 1
        suspect.holder_step = min(suspect.holder_step + len(ring), len(suspect.path) - 1)
    if cycle.cuts:
        suspect.cut = cut_places(graph, cycle)
        path = tuple(suspect.path[: min(suspect.ring_steps, 2)])
        suspect.advice = [Advice("cut_cycle", suspect.bytes, remedy(graph, cycle), path)]


def _is_frozen_garbage(tree: Ownership, node: int) -> bool:
    graph = tree.graph
    return bool(graph.flags[node] & ObjectFlag.FROZEN and graph.refcount[node] <= len(graph.referrers(node)))

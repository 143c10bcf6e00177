"""Tells the garbage that the collector will free from the garbage that it can't see."""

from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.blocks import Blocks
from hprof.analysis.graph.graph import UNCLAIMED, Graph, Reach
from hprof.analysis.graph.namespaces import Namespaces
from hprof.analysis.owners.cycles.cuts import Cycle, kinds_of_cycle
from hprof.analysis.owners.cycles.links import Links
from hprof.analysis.owners.cycles.region import Region, is_hidden
from hprof.native import _graph

# The first of some further values of Reach, one for each kind of cycle that the collector will never free.
HIDDEN_CYCLE: Final = 3


class Garbage(NamedTuple):
    """The graph's `reach` and `entries`, refined for garbage; and an example of each kind of hidden cycle."""

    reach: NDArray[np.uint8]
    entries: NDArray[np.int32]
    cycles: dict[int, Cycle]  # by reach


def tell_garbage_apart(
    graph: Graph, blocks: Blocks, namespaces: Namespaces, cost: NDArray[np.uint8]
) -> Garbage:
    """A hidden cycle is entered where it should be cut. `cost` is that of each edge."""
    is_garbage = graph.reach[graph.entries] == Reach.GARBAGE
    if not is_garbage.any():
        return Garbage(graph.reach, graph.entries, {})
    reach, cycles = graph.reach, {}
    entries = [graph.entries[~is_garbage], _preferred(graph, blocks, graph.entries[is_garbage])]
    if (seeds := _hidden_targets(graph)).any() and (suspicious := _reached(graph, seeds)).any():
        region, reach = Region(graph, suspicious), reach.copy()
        links, weights = Links(region, namespaces, blocks.user_code), _weights(region, blocks)
        for mark, kind in enumerate(kinds_of_cycle(region, links, cost[region.edges], weights), HIDDEN_CYCLE):
            reach[region.nodes[kind.members]] = mark
            entries.append(region.nodes[kind.entries])
            if kind.cycle:
                cycles[mark] = kind.cycle
        entries[1] = entries[1][reach[entries[1]] == Reach.GARBAGE]
    return Garbage(reach, np.concatenate(entries), cycles)


def _preferred(graph: Graph, blocks: Blocks, entries: NDArray[np.int32]) -> NDArray[np.int32]:
    """Enters each cycle at an instance of one of the user's classes if it has one, else of a library's.

    Of those it takes the one with the most references. So like cycles are entered alike, wherever they lie.
    """
    region = Region(graph, graph.reach == Reach.GARBAGE)
    cycle = region.components(np.ones(len(region.edges), np.bool_))
    members = np.flatnonzero(np.isin(cycle, cycle[region.nodes.searchsorted(entries)]))
    nodes, cycle = region.nodes[members], cycle[members]
    ranks = np.array(
        [2 if blocks.user_code.is_user_module(each.module) else not each.is_builtin for each in graph.types]
    )
    types = graph.type[nodes]
    order = np.lexsort((-members, types, graph.refcount[nodes], ranks[types], cycle))
    best: NDArray[np.int32] = nodes[order[np.diff(cycle[order], append=-1) != 0]]
    return np.sort(best)


def _hidden_targets(graph: Graph) -> NDArray[np.bool_]:
    """Only garbage refers to garbage, so the edges of the rest are not read."""
    edges = graph.edges_of(np.flatnonzero(graph.reach == Reach.GARBAGE))
    return graph.mask(graph.edge_target[edges[is_hidden(graph.edge_kind[edges])]])


def _weights(region: Region, blocks: Blocks) -> NDArray[Any]:
    """Each node's bytes, with the native blocks that it owns."""
    rows = np.flatnonzero(~blocks.counted & (blocks.owner > 0) & np.isin(blocks.owner, region.nodes))
    native = np.bincount(region.nodes.searchsorted(blocks.owner[rows]), blocks.bytes[rows], len(region))
    weights: NDArray[Any] = (native + region.graph.size[region.nodes]).clip(0, 2.0**62 / len(region))
    return weights


def _reached(graph: Graph, seeds: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The garbage that the seeds reach. Leaves set only the fewest seeds that reach the same."""
    marks = (graph.reach == Reach.GARBAGE).view(np.uint8) * np.uint8(UNCLAIMED)
    _graph.claim(graph.arrays, marks, 1, seeds)
    reached: NDArray[np.bool_] = marks == 1
    return reached

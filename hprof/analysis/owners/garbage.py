"""Tells the garbage that the collector will free from the garbage that it can't see."""

from typing import Final

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.user_code import UserCode
from hprof.analysis.graph.graph import UNCLAIMED, Graph, Reach
from hprof.dumpfile.schema import EdgeKind
from hprof.native import _graph

HIDDEN_CYCLE: Final = 3  # a further Reach: garbage that the collector will never free


def tell_garbage_apart(graph: Graph, user_code: UserCode) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """The graph's `reach` and `entries`, refined for garbage.

    A cycle with an edge that the collector can't see is a HIDDEN_CYCLE. Each cycle is entered at an
    instance of one of the user's classes if it has one, else at an instance of a library's class.
    """
    is_garbage = graph.reach[graph.entries] == Reach.GARBAGE
    if not is_garbage.any():
        return graph.reach, graph.entries
    entries = graph.entries[is_garbage]
    instances = [not each.is_builtin for each in graph.types]
    users = [user_code.is_user_module(each.module) for each in graph.types]
    for preferred in (instances, users):
        seeds = np.array(preferred)[graph.type]
        entries = entries[~_reached(graph, seeds)[entries]]
        seeds &= ~_reached(graph, graph.mask(entries))
        entries = np.concatenate([entries, np.flatnonzero(seeds).astype(np.int32)])
    unseen = graph.edge_kind & (EdgeKind.UNSEEN | EdgeKind.BORROWED) == EdgeKind.UNSEEN
    unseen &= graph.edge_kind & EdgeKind.MASK != EdgeKind.WEAK
    reach = graph.reach
    # Nothing leads to an entry but its own cycle, so an edge that reaches one is part of that cycle.
    if len(hidden := entries[_reached(graph, graph.mask(graph.edge_target[unseen]))[entries]]):
        reach = reach.copy()
        reach[_reached(graph, graph.mask(hidden))] = HIDDEN_CYCLE
    return reach, np.concatenate([graph.entries[~is_garbage], entries])


def _reached(graph: Graph, seeds: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The garbage that the seeds reach. Leaves set only the fewest seeds that reach the same."""
    marks = (graph.reach == Reach.GARBAGE).view(np.uint8) * np.uint8(UNCLAIMED)
    _graph.claim(graph.arrays, marks, 1, seeds)
    reached: NDArray[np.bool_] = marks == 1
    return reached

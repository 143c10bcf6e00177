"""Finds the containers that speak for a holder, and the line that they agree on."""

from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from statistics import median

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.blocks import Rows
from hprof.analysis.owners.holder_path import HolderPath
from hprof.analysis.owners.owner_sets import FEW, OwnerSet
from hprof.analysis.suspects.storing import thresholds
from hprof.analysis.suspects.storing.doubts import Arrival, arrivals_of, is_in_doubt
from hprof.analysis.suspects.storing.growths import Streak, read_growth, streak_of
from hprof.analysis.suspects.storing.trifles import stores_only_trifles
from hprof.dumpfile.model import Frame


def storing_line(held: HolderPath, rows: Rows) -> Frame | None:
    """The holder's own, or that of a container in it, like a queue's deque. `rows` are its samples."""
    holder, blocks = held.holder, held.holder.tree.blocks
    way_down = holder.heaviest_path(holder.bytes * thresholds.LEAST_SHARE_OF_HOLDER)
    for owners in way_down + _indexes_of(holder):
        if not (streaks := _agreeing_streaks(owners)):
            continue
        arrivals = arrivals_of(blocks, rows[~np.isin(blocks.owner[rows], list(streaks))])
        found = list(streaks.values())
        if owners is not holder and owners.main_count > FEW and not _grew_all_along(found, arrivals):
            continue
        if stores_only_trifles(found, owners, rows):
            continue
        if not is_in_doubt(found, sum(holder.tree.graph.length[list(streaks)].tolist()), arrivals):
            return found[0].last.frames[0]
    return None


def _indexes_of(holder: OwnerSet) -> list[OwnerSet]:
    """A bounded cache may own its entries through links, and keep a dict only to find them."""
    graph = holder.tree.graph
    lengths = graph.bounds.length[graph.bounds.nodes == holder.node]
    return [part for part in holder.children(most=FEW) if graph.length[part.node] in lengths]


def _agreeing_streaks(owners: OwnerSet) -> dict[int, Streak]:
    """By container. It is empty unless enough of them tell of one line."""
    tree = owners.tree
    node_of_row = tree.graph.growths[0][0]
    nodes = np.unique(node_of_row[np.isin(tree.group[node_of_row], owners.groups)])
    if len(nodes) == 0:
        return {}
    large = _large_members(owners)
    streaks = {
        node: streak_of([read_growth(tree, row) for row in np.flatnonzero(node_of_row == node)])
        for node in np.intersect1d(nodes, large).tolist()
    }
    lines = Counter(streak.last.line for streak in streaks.values() if streak)
    least = max(len(streaks) * thresholds.LEAST_AGREEMENT, min(len(large) / 2, thresholds.ENOUGH_CONTAINERS))
    return {node: each for node, each in streaks.items() if each and lines[each.last.line] >= least}


def _large_members(owners: OwnerSet) -> NDArray[np.intp]:
    """The typical length is that of the container which a random entry is in."""
    tree = owners.tree
    nodes = tree.members(owners.groups[: owners.main_count])
    lengths: NDArray[np.float64] = tree.graph.length[nodes].astype(np.float64)
    typical = float(lengths @ lengths / max(lengths.sum(), 1))
    return nodes[lengths >= typical * thresholds.LEAST_SHARE_OF_TYPICAL]


def _grew_all_along(streaks: Sequence[Streak], arrivals: Sequence[Arrival]) -> bool:
    """Time is counted in samples, so a pause of the program makes no difference."""
    times = [arrival.time_ns for arrival in arrivals]
    during = (bisect(times, each.last.time_ns) - bisect(times, each.growths[0].time_ns) for each in streaks)
    return median(during) >= max(len(times) * thresholds.LEAST_SHARE_OF_TIME, thresholds.LEAST_SAMPLES)

"""A busy line that stores small entries causes the growths, also where a rare one stores the large ones."""

from collections.abc import Iterable, Sequence

import numpy as np

from hprof.analysis.allocations.blocks import Rows
from hprof.analysis.graph.graph import Graph
from hprof.analysis.owners.owner_sets import OwnerSet
from hprof.analysis.suspects.storing import thresholds
from hprof.analysis.suspects.storing.growths import Streak
from hprof.dumpfile.schema import EdgeKind, ObjectFlag


def stores_only_trifles(streaks: Sequence[Streak], containers: OwnerSet, rows: Rows) -> bool:
    """Whether all that the line is known to have stored is far smaller than the average entry."""
    tree, blocks = containers.tree, containers.tree.blocks
    entries = [growth.entry for streak in streaks for growth in streak.growths if growth.entry]
    if not entries:
        return False
    in_objects = containers.bytes - blocks.bytes[rows] @ ~blocks.counted[rows]
    count = tree.graph.length[tree.members(containers.groups)].sum(dtype=np.float64)
    least = in_objects / max(count, 1) * thresholds.LEAST_SHARE_OF_AVERAGE - thresholds.TABLE_BYTES_EACH
    return not any(_may_hold(tree.graph, entry, least) for entry in entries)


def _may_hold(graph: Graph, entry: Iterable[int], least_bytes: float) -> bool:
    """It counts all that the entry leads to, whoever else holds it, but for the immortal objects."""
    found, waiting = set(entry), list(entry)
    while waiting:
        node = waiting.pop()
        least_bytes -= 0 if graph.flags[node] & ObjectFlag.IMMORTAL else int(graph.size[node])
        edges = slice(graph.first_edge[node], graph.first_edge[node + 1])
        if least_bytes <= 0 or len(found) + edges.stop - edges.start > thresholds.MOST_OBJECTS_IF_SMALL:
            return True
        is_held = graph.edge_kind[edges] & EdgeKind.MASK < EdgeKind.TYPE
        waiting += set(graph.edge_target[edges][is_held].tolist()) - found
        found.update(waiting)
    return False

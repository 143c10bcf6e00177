"""Prices each reference, so that the cheapest path to an object is the one that a person would name."""

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.user_code import UserCode
from hprof.analysis.graph.graph import Graph
from hprof.analysis.graph.namespaces import Namespaces
from hprof.analysis.graph.ranges import for_batches
from hprof.analysis.storage import room
from hprof.dumpfile.schema import EdgeKind, RootKind

# A path's price is the sum of its edges'. Names are cheap; detours through types and modules are dear.
_USUAL_COST = 4
_KIND_COST = {EdgeKind.INTERNAL: 6, EdgeKind.KEY: 5, EdgeKind.TYPE: 60}
_INTO_MODULE_COST = 200
_USER_MODULE_COST, _LIBRARY_MODULE_COST = 1, 19
_ROOT_COST = {RootKind.THREAD: 9, RootKind.INTERPRETER: 120, RootKind.EMBEDDER: 9}


def edge_costs(graph: Graph, namespaces: Namespaces, user_code: UserCode) -> NDArray[np.uint8]:
    """An object's edge to its own namespace is free, which makes the dict count as part of the object."""
    cost = room.zeros(graph.edge_count, np.uint8)
    is_module = graph.mask(np.concatenate([namespaces.modules, graph.edge_target[namespaces.module_edges]]))

    def price(batch: slice) -> None:
        kinds, some = graph.edge_kind[batch], cost[batch]
        some[:] = _USUAL_COST
        for kind, amount in _KIND_COST.items():
            some += (kinds & EdgeKind.MASK == kind).view(np.uint8) * np.uint8(amount - _USUAL_COST)
        internal = np.flatnonzero(kinds & EdgeKind.MASK == EdgeKind.INTERNAL)
        some[internal[namespaces.leads_to_one(internal + batch.start)]] = 0
        some[is_module.take(graph.edge_target[batch])] = _INTO_MODULE_COST

    for_batches(graph.edge_count, price)
    cost[namespaces.module_edges] = 0
    for edge, kind in enumerate(graph.root_kind[: graph.first_edge[1]].tolist()):
        is_user = user_code.is_user_module(graph.text(graph.edge_name[edge]))
        cost[edge] = _ROOT_COST.get(kind, _USER_MODULE_COST if is_user else _LIBRARY_MODULE_COST)
    return cost

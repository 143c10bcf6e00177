"""Prices each reference, so that the cheapest path to an object is the one that a person would name."""

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.user_code import UserCode
from hprof.analysis.graph.graph import Graph
from hprof.analysis.graph.namespaces import Namespaces
from hprof.analysis.graph.ranges import batches
from hprof.dumpfile.schema import EdgeKind, RootKind

# A path's price is the sum of its edges'. Names are cheap; detours through types and modules are dear.
_USUAL_COST = 4
_KIND_COST = {EdgeKind.INTERNAL: 6, EdgeKind.KEY: 5, EdgeKind.TYPE: 60}
_EDGE_COST = np.array([_KIND_COST.get(kind & EdgeKind.MASK, _USUAL_COST) for kind in range(256)], np.uint8)
_INTO_MODULE_COST = 200
_USER_MODULE_COST, _LIBRARY_MODULE_COST = 1, 19
_ROOT_COST = {RootKind.THREAD: 9, RootKind.INTERPRETER: 120, RootKind.EMBEDDER: 9}


def edge_costs(graph: Graph, namespaces: Namespaces, user_code: UserCode) -> NDArray[np.uint8]:
    """An object's edge to its own namespace is free, which makes the dict count as part of the object."""
    cost = np.empty(graph.edge_count, np.uint8)
    for batch in batches(graph.edge_count):
        cost[batch] = _EDGE_COST[graph.edge_kind[batch]] * ~namespaces.leads_to_one(batch)
    is_module = graph.mask(np.concatenate([namespaces.modules, graph.edge_target[namespaces.module_edges]]))
    for batch in batches(graph.edge_count):
        cost[batch][is_module[graph.edge_target[batch]]] = _INTO_MODULE_COST
    cost[namespaces.module_edges] = 0
    for edge, kind in enumerate(graph.root_kind[: graph.first_edge[1]].tolist()):
        is_user = user_code.is_user_module(graph.text(graph.edge_name[edge]))
        cost[edge] = _ROOT_COST.get(kind, _USER_MODULE_COST if is_user else _LIBRARY_MODULE_COST)
    return cost

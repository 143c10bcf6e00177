"""Which objects of a snapshot would be alive without pytest. It needs NumPy, so import it late."""

import re
import threading

import numpy as np
from numpy.typing import NDArray

import hprof
from hprof_pytest._stacks import RUNNERS, Stack

_RUNNERS = re.compile(rf"({RUNNERS}|pytest|hprof)(\.|$)")
_RECORDS = ("last_exc", "last_value", "last_traceback", "__warningregistry__", "_showwarnmsg_impl")
_ITEM = 6  # the kind of edge whose name is a position


class Reach:
    """pytest keeps its reports, the tests' parameters and instances, and the last failure.

    It keeps the values of fixtures too, but those are the user's. Garbage, such as what the finalizers of the
    last collection let go, is not alive.
    """

    def __init__(self, graph: hprof.ObjectGraph) -> None:
        self._graph = graph
        is_runners = np.array([bool(_RUNNERS.match(name)) for name in graph.types])[graph.type]
        modules = np.flatnonzero(np.array([name == "module" for name in graph.types])[graph.type])
        is_runners[[node for node in modules if _RUNNERS.match(graph.texts[graph.name[node]])]] = True
        is_open = graph.edge_retains & ~is_runners[graph.edge_target] & ~self._named(*_RECORDS)
        first_edge = graph.first_edge.astype(np.int64)
        threads = np.flatnonzero(np.array([name.endswith("(thread)") for name in graph.types])[graph.type])
        for node in threads:
            if graph.texts[graph.name[node]] == threading.current_thread().name:  # its frames only run tests
                edges = np.arange(first_edge[node], first_edge[node + 1])
                is_open[edges[graph.edge_kind[edges] == _ITEM]] = False
        self._reached = np.zeros(len(graph.type), np.bool_)
        roots = [0], graph.unrooted, graph.edge_target[self._named("cached_result")]
        nodes = np.concatenate([np.asarray(each, np.int64) for each in roots])
        nodes = nodes[~is_runners[nodes]]
        while len(nodes):
            self._reached[nodes] = True
            counts = first_edge[nodes + 1] - first_edge[nodes]
            edges = np.repeat(first_edge[nodes] - (counts.cumsum() - counts), counts) + np.arange(
                counts.sum()
            )
            targets = graph.edge_target[edges[is_open[edges]]]
            nodes = np.unique(targets[~self._reached[targets]]).astype(np.int64)

    def _named(self, *names: str) -> NDArray[np.bool_]:
        graph = self._graph
        texts = [index for index, text in enumerate(graph.texts) if text in names]
        found: NDArray[np.bool_] = np.isin(graph.edge_name, texts) & (graph.edge_kind != _ITEM)
        return found

    def has(self, address: int) -> bool:
        return bool(self._reached[self._graph.address == address].any())

    def by_stack(self, view: hprof.ObjectGraph) -> dict[Stack, tuple[float, float]]:
        """How many objects of this view each stack allocated, and how many of those are reached."""
        counts = (np.bincount(view.stack, each, len(view.stacks)).tolist() for each in (None, self._reached))
        return dict(zip(view.stacks, zip(*counts, strict=True), strict=True))

"""Tells the user's data, whose form the user can change, from what a library keeps for itself."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from hprof.analysis.graph.graph import Reach
from hprof.analysis.graph.namespaces import Namespaces
from hprof.analysis.inspection.thresholds import LEAST_WITNESSES, MOST_WITNESSES
from hprof.analysis.owners.ownership import Ownership
from hprof.dumpfile.model import Frame
from hprof.dumpfile.schema import EdgeKind
from hprof.system.places import is_within

# The objects of these packages hold what they were given, so it is their owner that counts.
_CONTAINERS = (
    *("builtins", "collections", "queue", "_queue", "asyncio.queues", "functools", "types", "weakref"),
    *("_thread", "_contextvars", "abc", "numpy"),
)
# These make what their caller asks for.
_DECODERS = ("/json/decoder.py", "/json/__init__.py", "/csv.py", "/pickle.py", "/copy.py", "<string>")
_CODE = ("(frame)", "frame", "generator", "coroutine", "async_generator", "function")
_MOST_EDGES_OF_CODE = 1000


class Yours:
    """The nearest holder that is no mere container decides, unless the lines that made the data disagree."""

    def __init__(self, tree: Ownership) -> None:
        self._tree, self._graph, self._user_code = tree, tree.graph, tree.user_code

    def has(self, node: int) -> bool:
        if not node or self._tree.reach[node] != Reach.ROOTED:
            return False
        makers = self._makers(node)
        if self._is_held_by_the_user(node):
            parts = [each for each in makers if each.function.endswith("__init__")]
            return 2 * sum(not self._user_code.is_user(each) for each in parts) <= len(makers)
        return 2 * sum(map(self._user_code.is_user, makers)) > len(makers)

    def _is_held_by_the_user(self, node: int) -> bool:
        tree, group = self._tree, int(self._tree.group[node])
        while node not in self._library_globals and (group := int(tree.parent[group])):
            node = int(tree.first[group])
            kind = self._graph.types[self._graph.type[node]]
            if node in self._library_globals:
                break
            if kind.is_builtin and kind.name == "module":
                return self._user_code.is_user_module(self._graph.text(self._graph.name[node]))
            if kind.is_builtin and kind.name in _CODE and (module := self._module_of_code(node)):
                return self._user_code.is_user_module(module)
            if kind.module and not is_within(kind.module, _CONTAINERS):
                return self._user_code.is_user_module(kind.module)
        return False

    def _module_of_code(self, node: int) -> str:
        """A function refers to its module's globals, and a frame to its function."""
        graph, nodes = self._graph, np.array([node])
        for _ in range(2):
            edges = graph.edges_of(nodes)[:_MOST_EDGES_OF_CODE]
            nodes = graph.edge_target[edges[graph.edge_kind[edges] & EdgeKind.MASK <= EdgeKind.SLOT]]
            modules = (self._module_of_globals.get(each, "builtins") for each in nodes.tolist())
            if module := next((each for each in modules if each != "builtins"), ""):
                return module
        return ""

    def _makers(self, node: int) -> list[Frame]:
        """The lines that allocated some of the objects in the node's group; none if too few were sampled."""
        blocks, group = self._tree.blocks, self._tree.group
        rows = np.flatnonzero((group[blocks.owner] == group[node]) & (blocks.owner > 0))
        stacks = blocks.stack[rows[:: len(rows) // MOST_WITNESSES + 1]].tolist()
        makers = [frame for stack in stacks if (frame := _maker(blocks.profile.stack(stack)))]
        return makers if len(makers) >= LEAST_WITNESSES else []

    @cached_property
    def _module_of_globals(self) -> dict[int, str]:
        graph = self._graph
        edges = Namespaces(graph).module_edges
        names = map(graph.text, graph.name[graph.edge_source(edges)])
        return dict(zip(graph.edge_target[edges].tolist(), names, strict=True))

    @cached_property
    def _library_globals(self) -> set[int]:
        """After `from library import TABLE`, the path to it starts at the user's module."""
        graph, is_user = self._graph, self._user_code.is_user_module
        namespaces = [node for node, module in self._module_of_globals.items() if not is_user(module)]
        nodes = graph.edge_target[graph.edges_of(np.array(namespaces, np.intp))]
        is_module = np.array([each.name == "module" for each in graph.types])
        return set(nodes[~is_module[graph.type[nodes]]].tolist())


def _maker(stack: Sequence[Frame]) -> Frame | None:
    return next((frame for frame in stack if not frame.native and not frame.file.endswith(_DECODERS)), None)

"""Gives each object one owner, by the path that a person would name, and groups objects by that path.

Dominators would hand whatever has two owners to the module above both. Here it goes to the owner with
the better path, and the other is found afterwards. What an object dominates is always below it here too.
"""

from functools import cached_property
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.blocks import Blocks
from hprof.analysis.allocations.user_code import UserCode
from hprof.analysis.graph.graph import Graph, Reach, batches
from hprof.analysis.graph.trees import preorder, subtree_sums
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.schema import EdgeKind, ObjectFlag, RootKind
from hprof.native import _graph

HIDDEN_CYCLE: Final = 3  # a further Reach: garbage that the collector will never free
ENTRY: Final = 15  # the kind of step to an object that no edge leads to
KINDS = {
    Reach.ROOTED: "retained",
    Reach.UNROOTED: "unrooted",
    Reach.GARBAGE: "garbage",
    HIDDEN_CYCLE: "unrooted",
}

_GROUP = np.dtype([("step", "u8"), ("parent", "i4"), ("first", "i4"), ("count", "i4"), ("looped", "i4")])
_MAX_GROUPS = 1 << 21
_UNCLAIMED = 255

# A path's price is the sum of its edges'. Names are cheap; detours through types and modules are dear.
_EDGE_COST = np.full(256, 4, np.uint8)
for _kind in range(256):
    _EDGE_COST[_kind] = {EdgeKind.INTERNAL: 6, EdgeKind.KEY: 5, EdgeKind.TYPE: 60}.get(
        _kind & EdgeKind.MASK, 4
    )
_INTO_MODULE_COST = 200
_USER_MODULE_COST, _LIBRARY_MODULE_COST = 1, 19
_ROOT_COST = {RootKind.THREAD: 9, RootKind.INTERPRETER: 120, RootKind.EMBEDDER: 9}


class Ownership:
    """`parent_edge` and `group` have a row for each node; the other arrays one for each group.

    Groups form a tree under group 0, and a parent comes before its children (native/graph/groups.c).
    A namespace dict counts as part of the object that it serves.
    """

    def __init__(self, contents: Contents, graph: Graph, blocks: Blocks, user_code: UserCode) -> None:
        self.graph, self.blocks, self.user_code = graph, blocks, user_code
        self._names = contents.table("names")
        self._namespace_names = self._names_of("__dict__")
        self._arrays = (graph.first_edge, graph.edge_target, graph.edge_kind)
        self._place_modules()
        self.reach, self.entries = self._tell_garbage_apart()
        cost = self._edge_costs()
        self.parent_edge = graph.cheapest_paths(cost, self.reach, self.entries)
        self.group = np.empty(graph.node_count, np.int32)
        table = np.empty(min(2 * graph.node_count, _MAX_GROUPS), _GROUP)
        used = _graph.group_paths(
            *(self._arrays, graph.edge_name, graph.type, self.reach, self.entries, cost),
            *(self.parent_edge, self.group, table.view(np.uint64)),
        )
        del cost
        self.parent, self.first, self.count, self.looped = (
            np.ascontiguousarray(table[column][:used]) for column in ("parent", "first", "count", "looped")
        )
        self.step = self._by_text(table["step"][:used])
        self.count = self.count.astype(np.int64)
        self.own_bytes = self._weigh()
        self.bytes: NDArray[np.int64] = subtree_sums(self.parent, self.own_bytes).astype(np.int64)

    def __len__(self) -> int:
        return len(self.parent)

    def children(self, groups: NDArray[Any]) -> NDArray[np.intp]:
        order, starts = self._by_parent
        children: NDArray[np.intp] = order[_runs(starts[groups], starts[groups + 1])]
        return children

    def subtrees(self, groups: NDArray[Any]) -> NDArray[np.bool_]:
        """A mask of these groups and all below them."""
        order, position, extent = self._preorder
        mask = np.zeros(len(self), np.bool_)
        mask[order[_runs(position[groups], position[groups] + extent[groups])]] = True
        return mask

    def members(self, groups: NDArray[Any]) -> NDArray[np.intp]:
        """The nodes of some groups, without their namespace dicts."""
        if (self.count[groups] == 1).all():
            return np.array(self.first[groups], np.intp)
        wanted = np.zeros(len(self), np.bool_)
        wanted[groups] = True
        nodes = np.concatenate(
            [np.flatnonzero(wanted[self.group[batch]]) + batch.start for batch in self.graph.batches()]
        )
        return nodes[np.isin(self.graph.type[nodes], self.graph.type[self.first[groups]])]

    def path_keys(self, groups: NDArray[Any]) -> NDArray[np.uint64]:
        """A hash for each group, the same for groups whose paths have the same steps."""
        keys: NDArray[np.uint64] = np.zeros(len(groups), np.uint64)
        while (below_root := groups > 0).any():
            mixed = (keys ^ keys >> 29 ^ self.step[groups]) * np.uint64(0x9E3779B97F4A7C15)
            keys, groups = np.where(below_root, mixed, keys), self.parent[groups]
        return keys

    def of_blocks(self, part_of_group: NDArray[np.int32]) -> NDArray[np.int32]:
        """For each sampled block, the part that its owner's group is in; -1 if it has no owner."""
        owners = self.blocks.owner
        return np.where(owners > 0, part_of_group[self.group[owners]], -1)

    def kind(self, group: int) -> int:
        """The kind of the edges that lead to a group."""
        return int(self.step[group]) >> 60

    def owner(self, node: int) -> int:
        """The node before this one on its path, passing over a namespace dict. 0 for a root or an entry."""
        owner = self._source(node)
        return self._source(owner) if self.is_namespace(owner) else owner

    def is_below(self, node: int, above: int) -> bool:
        """Whether the path to `node` passes through `above`, or ends there."""
        edges = self.graph.path(node, self.parent_edge)
        return node == above or bool((self.graph.edge_source(edges) == above).any())

    def is_namespace(self, node: int) -> bool:
        edge = self.parent_edge[node]
        return bool(edge >= self.graph.first_edge[1] and self._to_namespace(slice(edge, edge + 1))[0])

    @cached_property
    def same_type(self) -> NDArray[np.int64]:
        """For each type, the first one of the same name and module."""
        first: dict[tuple[str, str], int] = {}
        return np.array([first.setdefault(each[:2], row) for row, each in enumerate(self.graph.types)])

    def _source(self, node: int) -> int:
        edge = self.parent_edge[node]
        return int(self.graph.edge_source(edge)) if edge >= 0 else 0

    def _place_modules(self) -> None:
        """Tell `user_code` each module's file."""
        graph = self.graph
        _, to_namespaces = self._modules
        namespaces = graph.edge_target[to_namespaces]
        edges = _runs(graph.first_edge[namespaces], graph.first_edge[namespaces + 1])
        edges = edges[np.isin(graph.edge_name[edges], self._names_of("__file__"))]
        module_of = dict(zip(namespaces.tolist(), graph.edge_source(to_namespaces).tolist(), strict=True))
        for namespace, file in zip(
            graph.edge_source(edges).tolist(), graph.edge_target[edges].tolist(), strict=True
        ):
            self.user_code.add_module(
                graph.text(graph.name[module_of[namespace]]), graph.text(graph.name[file])
            )

    @cached_property
    def _modules(self) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """The modules that are roots, and their edges to their namespaces."""
        graph = self.graph
        roots = int(graph.first_edge[1])
        modules = np.unique(graph.edge_target[:roots][graph.root_kind[:roots] == RootKind.MODULE])
        edges = _runs(graph.first_edge[modules], graph.first_edge[modules + 1])
        edges = edges[self._to_namespace(edges)]
        return modules, edges[np.unique(graph.edge_target[edges], return_index=True)[1]]

    def _tell_garbage_apart(self) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
        """Find the cycles with an edge that the collector can't see, and enter cycles at a telling object."""
        graph = self.graph
        is_garbage = graph.reach[graph.entries] == Reach.GARBAGE
        if not is_garbage.any():
            return graph.reach, graph.entries
        entries = graph.entries[is_garbage]
        instances = [each.module not in ("", "builtins") for each in graph.types]
        users = [self.user_code.is_user_module(each.module) for each in graph.types]
        for telling in (instances, users):
            seeds = np.array(telling)[graph.type]
            entries = entries[~self._flood(seeds)[entries]]
            seeds &= ~self._flood(self._mask(entries))
            entries = np.concatenate([entries, np.flatnonzero(seeds).astype(np.int32)])
        unseen = graph.edge_kind & (EdgeKind.UNSEEN | EdgeKind.BORROWED) == EdgeKind.UNSEEN
        unseen &= graph.edge_kind & EdgeKind.MASK != EdgeKind.WEAK
        reach = graph.reach
        # Nothing leads to an entry but its own cycle, so an edge that reaches one is part of that cycle.
        if len(stuck := entries[self._flood(self._mask(graph.edge_target[unseen]))[entries]]):
            reach = reach.copy()
            reach[self._flood(self._mask(stuck))] = HIDDEN_CYCLE
        return reach, np.concatenate([graph.entries[~is_garbage], entries])

    def _mask(self, nodes: NDArray[Any]) -> NDArray[np.bool_]:
        mask = np.zeros(self.graph.node_count, np.bool_)
        mask[nodes] = True
        return mask

    def _flood(self, seeds: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The garbage that the seeds reach. Leaves set only the fewest seeds that reach the same."""
        marks = (self.graph.reach == Reach.GARBAGE).view(np.uint8) * np.uint8(_UNCLAIMED)
        _graph.claim(self._arrays, marks, 1, seeds)
        reached: NDArray[np.bool_] = marks == 1
        return reached

    def _names_of(self, wanted: str) -> list[int]:
        return [
            name
            for name, text in zip(self._names["id"].tolist(), self._names["text"], strict=True)
            if text == wanted
        ]

    def _to_namespace(self, edges: slice | NDArray[Any]) -> NDArray[np.bool_]:
        named = np.isin(self.graph.edge_name[edges], self._namespace_names)
        result: NDArray[np.bool_] = named & (self.graph.edge_kind[edges] & EdgeKind.MASK == EdgeKind.INTERNAL)
        return result

    def _edge_costs(self) -> NDArray[np.uint8]:
        graph = self.graph
        roots, (modules, own_edges) = int(graph.first_edge[1]), self._modules
        cost = np.empty(graph.edge_count, np.uint8)
        for batch in batches(graph.edge_count):
            cost[batch] = _EDGE_COST[graph.edge_kind[batch]] * ~self._to_namespace(batch)
        is_module = self._mask(np.concatenate([modules, graph.edge_target[own_edges]]))
        for batch in batches(graph.edge_count):
            cost[batch][is_module[graph.edge_target[batch]]] = _INTO_MODULE_COST
        cost[own_edges] = 0
        for edge, kind in enumerate(graph.root_kind[:roots].tolist()):
            is_user = self.user_code.is_user_module(graph.text(graph.edge_name[edge]))
            cost[edge] = _ROOT_COST.get(kind, _USER_MODULE_COST if is_user else _LIBRARY_MODULE_COST)
        return cost

    def _by_text(self, steps: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """Make steps equal that read the same. All threads are one step, whatever their names."""
        kinds, names, types = steps >> 60, steps >> 28 & 0xFFFFFFFF, steps & 0xFFFFFFF
        distinct, name_of = np.unique(names, return_inverse=True)
        first: dict[str, int] = {"": 0}
        same = np.array(
            [first.setdefault(self.graph.text(name), name) for name in distinct.tolist()], np.uint64
        )
        names = np.where(kinds == ENTRY, names, same[name_of])
        is_thread = np.array([each.name == "(thread)" for each in self.graph.types])
        names[is_thread[types]] = 0
        result: NDArray[np.uint64] = kinds << 60 | names << 28 | self.same_type[types].astype(np.uint64)
        return result

    def _weigh(self) -> NDArray[np.int64]:
        """Each group's own bytes. What was found only by sampling is scaled up, in `count` too.

        Pages that were never touched are left out.
        """
        graph, blocks = self.graph, self.blocks
        own_bytes = np.zeros(len(self))
        for batch in graph.batches():
            is_exact = graph.flags[batch] & (ObjectFlag.OWN | ObjectFlag.SAMPLED_ONLY) == 0
            np.add.at(
                own_bytes, self.group[batch], np.multiply(graph.size[batch], is_exact, dtype=np.float64)
            )
        flags, group = graph.flags[blocks.owner], self.group[blocks.owner]
        is_sampled = flags & ObjectFlag.SAMPLED_ONLY != 0
        adds = (blocks.owner > 0) & (flags & ObjectFlag.OWN == 0) & (is_sampled | ~blocks.counted)
        np.add.at(own_bytes, group[adds], blocks.bytes[adds])
        shrinks = (blocks.owner > 0) & ~adds & (flags & ObjectFlag.OWN == 0)
        np.subtract.at(own_bytes, group[shrinks], blocks.absent[shrinks])
        scaled = adds & is_sampled & blocks.is_object
        self.count += (
            np.bincount(group[scaled], blocks.weight[scaled] - 1, len(self)).round().astype(np.int64)
        )
        return own_bytes.clip(0, 2.0**62 / len(self)).astype(np.int64)

    @cached_property
    def _by_parent(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        order = np.argsort(self.parent[1:], kind="stable") + 1
        return order, self.parent[order].searchsorted(np.arange(len(self) + 1, dtype=np.int32))

    @cached_property
    def _preorder(self) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.int64]]:
        order = preorder(self.parent)
        position = np.empty(len(self), np.int64)
        position[order] = np.arange(len(self))
        return order, position, subtree_sums(self.parent, np.ones(len(self), np.uint8)).astype(np.int64)


def _runs(starts: NDArray[Any], stops: NDArray[Any]) -> NDArray[np.int64]:
    """The ranges from each start to its stop, end to end."""
    lengths = stops.astype(np.int64) - starts
    result: NDArray[np.int64] = np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(
        lengths.sum()
    )
    return result

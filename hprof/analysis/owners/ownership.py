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
from hprof.analysis.graph.graph import Graph, Reach
from hprof.analysis.graph.namespaces import Namespaces
from hprof.analysis.graph.ranges import joined_ranges, rows_where
from hprof.analysis.graph.tally import tally
from hprof.analysis.graph.trees import preorder, subtree_sums
from hprof.analysis.owners.cycles.cuts import Cycle
from hprof.analysis.owners.edge_costs import edge_costs
from hprof.analysis.owners.garbage import HIDDEN_CYCLE, tell_garbage_apart
from hprof.analysis.storage import room
from hprof.analysis.storage.index import Entry, variant
from hprof.analysis.storage.kept import Kept
from hprof.dumpfile.schema import ObjectFlag
from hprof.native import _graph

ENTRY: Final = 15  # the kind of step to an object that no edge leads to

_KINDS = {
    Reach.ROOTED: "retained",
    Reach.UNROOTED: "unrooted",
    Reach.GARBAGE: "garbage",
    HIDDEN_CYCLE: "unrooted",
}
_GROUP = np.dtype([("step", "u8"), ("parent", "i4"), ("first", "i4"), ("count", "i4"), ("looped", "i4")])
_GROUP_COLUMNS = ("parent", "first", "looped", "step")
_MAX_GROUPS = 1 << 21


def split_step(step: int) -> tuple[int, int, int]:
    """A step is the way to a group, packed as in native/graph/groups.c: edge kind, edge name and type."""
    return step >> 60, step >> 28 & 0xFFFFFFFF, step & 0xFFFFFFF


class Ownership:
    """`parent_edge` and `group` have a row for each node; the other arrays one for each group.

    A group is the nodes that one step leads to from one group, such as all the values of one dict.
    Groups form a tree under group 0, and a parent comes before its children (native/graph/groups.c).
    A namespace dict counts as part of the object that it serves.
    """

    def __init__(
        self, graph: Graph, blocks: Blocks, user_code: UserCode, costs: tuple[Any, Any] | None = None
    ) -> None:
        """`costs` are some edges, and prices for them in place of the usual ones."""
        self.graph, self.blocks, self.user_code = graph, blocks, user_code
        self._namespaces = Namespaces(graph)
        for module, file in self._namespaces.module_files():
            user_code.add_module(module, file)
        self._costs = costs
        kept, my_code = Kept() if costs else graph.kept, list(user_code.names)
        found = kept.entry(variant("owners", my_code), self._find)
        self.reach, self.entries = found.get("reach", graph.reach), found["entries"]
        self.parent_edge, self.group = found["parent_edge"], found["group"]
        self.parent, self.first, self.looped, self.step = map(found.__getitem__, _GROUP_COLUMNS)
        self.count: NDArray[np.int64] = found["count"].astype(np.int64)
        own_bytes = kept.array(variant("own_bytes", my_code), self._own_bytes)
        self.bytes: NDArray[np.int64] = subtree_sums(self.parent, self._weigh(own_bytes)).astype(np.int64)

    @cached_property
    def cycles(self) -> dict[int, Cycle]:
        """An example of each kind of hidden cycle, by its `reach`."""
        if not (self.reach[self.entries] >= HIDDEN_CYCLE).any():
            return {}
        return tell_garbage_apart(self.graph, self.blocks, self._namespaces, self._cost()).cycles

    def __len__(self) -> int:
        return len(self.parent)

    def children(self, groups: NDArray[Any]) -> NDArray[np.intp]:
        order, starts = self._by_parent
        children: NDArray[np.intp] = order[joined_ranges(starts[groups], starts[groups + 1])]
        return children

    def subtrees(self, groups: NDArray[Any]) -> NDArray[np.bool_]:
        """A mask of these groups and all below them."""
        order, position, extent = self._preorder
        mask = np.zeros(len(self), np.bool_)
        mask[order[joined_ranges(position[groups], position[groups] + extent[groups])]] = True
        return mask

    def members(self, groups: NDArray[Any]) -> NDArray[np.intp]:
        """The nodes of some groups, without their namespace dicts."""
        if (self.count[groups] == 1).all():
            return np.array(self.first[groups], np.intp)
        wanted = np.zeros(len(self), np.bool_)
        wanted[groups] = True
        nodes = rows_where(self.graph.node_count, lambda batch: wanted.take(self.group[batch]))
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

    def kind(self, node: int) -> str:
        """What keeps a node alive, as the report has it: "retained", "unrooted" or "garbage"."""
        return _KINDS[min(int(self.reach[node]), HIDDEN_CYCLE)]

    def owner(self, node: int) -> int:
        """The node before this one on its path, passing over a namespace dict. 0 for a root or an entry."""
        owner = self._source(node)
        return self._source(owner) if self.is_namespace(owner) else owner

    def referrers(self, node: int, most: int | None = None) -> list[tuple[int, int]]:
        """The edges from objects to `node`, each with its source; for a namespace dict, the dict's object."""
        edges = self.graph.referrers(node)
        edges = edges[edges >= self.graph.first_edge[1]][:most]
        return [
            (edge, self.owner(source) if self.is_namespace(source) else source)
            for edge, source in zip(edges.tolist(), self.graph.edge_source(edges).tolist(), strict=True)
        ]

    def is_below(self, node: int, above: int) -> bool:
        """Whether the path to `node` passes through `above`, or ends there."""
        edges = self.graph.path(node, self.parent_edge)
        return node == above or bool((self.graph.edge_source(edges) == above).any())

    def is_namespace(self, node: int) -> bool:
        edge = self.parent_edge[node]
        return bool(
            edge >= self.graph.first_edge[1] and self._namespaces.leads_to_one(slice(edge, edge + 1))[0]
        )

    def _cost(self) -> NDArray[np.uint8]:
        cost = edge_costs(self.graph, self._namespaces, self.user_code)
        if self._costs:
            cost[self._costs[0]] = self._costs[1]
        return cost

    def _find(self) -> Entry:
        graph, cost = self.graph, self._cost()
        reach, entries, self.cycles = tell_garbage_apart(graph, self.blocks, self._namespaces, cost)
        parent_edge = graph.cheapest_paths(cost, reach, entries)
        group = room.zeros(graph.node_count, np.int32)
        table = np.empty(min(2 * graph.node_count, _MAX_GROUPS), _GROUP)
        used = _graph.group_paths(
            *(graph.arrays, graph.edge_name, graph.type, reach, entries, cost),
            *(parent_edge, group, table.view(np.uint64)),
        )
        found = {column: np.array(table[column][:used]) for column in (*_GROUP_COLUMNS, "count")}
        found |= {"entries": entries, "parent_edge": parent_edge, "group": group}
        return (
            found
            | {"step": self._by_text(found["step"])}
            | ({} if reach is graph.reach else {"reach": reach})
        )

    def _source(self, node: int) -> int:
        edge = self.parent_edge[node]
        return int(self.graph.edge_source(edge)) if edge >= 0 else 0

    def _by_text(self, steps: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """Make steps equal that read the same. All threads are one step, whatever their names."""
        kinds, names, types = steps >> 60, steps >> 28 & 0xFFFFFFFF, steps & 0xFFFFFFF
        distinct, name_of = np.unique(names, return_inverse=True)
        first: dict[str, int] = {"": 0}
        same = np.array(
            [first.setdefault(self.graph.text(name), name) for name in distinct.tolist()], np.uint64
        )
        names = np.where(kinds == ENTRY, np.minimum(names, HIDDEN_CYCLE), same[name_of])
        is_thread = np.array([each.name == "(thread)" for each in self.graph.types])
        names[is_thread[types]] = 0
        result: NDArray[np.uint64] = kinds << 60 | names << 28 | self.graph.same_type[types].astype(np.uint64)
        return result

    def _own_bytes(self) -> NDArray[np.float64]:
        """For each group, the sizes of its objects that the walk found by itself."""
        graph, skipped = self.graph, ObjectFlag.OWN | ObjectFlag.SAMPLED_ONLY
        rows, columns = np.arange(len(self)), np.zeros(len(graph.types), np.int64)
        return tally(graph, self.group, rows, columns, (len(self), 1), graph.size, skipped)[1].flatten()

    def _weigh(self, exact_bytes: NDArray[np.float64]) -> NDArray[np.int64]:
        """Each group's own bytes. What was found only by sampling is scaled up, in `count` too.

        Pages that were never touched are left out.
        """
        graph, blocks, own_bytes = self.graph, self.blocks, exact_bytes.copy()
        flags, group = graph.flags[blocks.owner], self.group[blocks.owner]
        is_sampled = flags & ObjectFlag.SAMPLED_ONLY != 0
        adds = (blocks.owner > 0) & (flags & ObjectFlag.OWN == 0) & (is_sampled | ~blocks.counted)
        np.add.at(own_bytes, group[adds], blocks.bytes[adds])
        shrinks = (blocks.owner > 0) & ~adds & (flags & ObjectFlag.OWN == 0)
        np.subtract.at(own_bytes, group[shrinks], blocks.untouched[shrinks])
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

"""Takes together the objects whose paths have the same steps, and says where they are."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.labels import edge_text, is_column, object_text, shortened
from hprof.analysis.owners.owner_sets import OwnerSet
from hprof.analysis.owners.ownership import Ownership
from hprof.analysis.owners.path_text import LONGEST_PATH, folded, path_text, path_to, shown_steps
from hprof.dumpfile.schema import EdgeKind

_VARIABLES = (EdgeKind.GLOBAL, EdgeKind.LOCAL, EdgeKind.CELL)
_UNNAMED = {EdgeKind.KEY: ".keys()", EdgeKind.MEMBER: "[…]", EdgeKind.ATTRIBUTE: ".…"}


class Groups:
    """The ownership tree keeps large objects apart from their likes. Here they are one group again."""

    def __init__(self, tree: Ownership) -> None:
        self.tree = tree

    def of(self, nodes: NDArray[Any]) -> NDArray[np.uint64]:
        """A number for each node's group. A namespace dict is in none, and has 0."""
        tree = self.tree
        groups, types = tree.group[nodes], tree.graph.type
        keys: NDArray[np.uint64] = self._keys[groups]
        keys[types[nodes] != types[tree.first[groups]]] = 0
        return keys

    def counts(self, nodes: NDArray[Any]) -> NDArray[np.int64]:
        """How many objects each node's group has."""
        wanted, key_of = np.unique(self.of(nodes), return_inverse=True)
        groups = np.flatnonzero(np.isin(self._keys, wanted))
        sums = np.bincount(wanted.searchsorted(self._keys[groups]), self.tree.count[groups], len(wanted))
        counts: NDArray[np.int64] = sums.astype(np.int64)[key_of]
        return counts

    def path(self, nodes: NDArray[Any]) -> list[str]:
        """The path to one node, or to the group that has most of several."""
        if len(nodes) == 1:
            return path_to(self.tree, int(nodes[0]))
        return folded(path_text(shown_steps(self._line(nodes))))

    def place(self, nodes: NDArray[Any]) -> str:
        """The end of that path in short, from its last variable: `ITEMS[…].country`, `rows in main()`."""
        graph, text, scope = self.tree.graph, "", ""
        for node, alone in self._steps(nodes):
            edge = int(self.tree.parent_edge[node])
            kind = int(graph.edge_kind[edge]) & EdgeKind.MASK
            name = graph.text(graph.edge_name[edge]) if kind != EdgeKind.ITEM else ""
            if edge < graph.first_edge[1]:
                text = object_text(graph, node)
            elif kind in _VARIABLES:
                function = graph.text(graph.name[graph.edge_source(edge)]).rpartition("<locals>.")[2]
                text = shortened(name) or f"({edge_text(graph, edge)})"
                scope = f" in {shortened(function)}()" if function and kind != EdgeKind.GLOBAL else ""
            elif is_column(graph, edge):
                text += f"[{name}]"
            elif name or kind in (EdgeKind.ITEM, EdgeKind.VALUE):
                text += edge_text(graph, edge, alone)
            else:
                text += _UNNAMED.get(kind, "")
        return shortened(text, 120) + scope

    def _steps(self, nodes: NDArray[Any]) -> list[tuple[int, bool]]:
        """A node for each step from the root, and whether it stands alone."""
        chain = [int(nodes[0])]
        while len(nodes) == 1 and len(chain) <= LONGEST_PATH:
            if not (owner := self.tree.owner(chain[-1])):
                return [(node, True) for node in reversed(chain)]
            chain.append(owner)
        return [(each.node, each.count == 1) for each in self._line(nodes)]

    def _line(self, nodes: NDArray[Any]) -> list[OwnerSet]:
        tree, groups = self.tree, self.tree.group[nodes]
        _, first, counts = np.unique(self._keys[groups], return_index=True, return_counts=True)
        line = OwnerSet.to(tree, groups[first[counts.argmax()]][None]).from_root()
        return [OwnerSet(tree, np.flatnonzero(self._keys == self._keys[each.largest])) for each in line]

    @cached_property
    def _keys(self) -> NDArray[np.uint64]:
        """For each of the tree's groups, a hash of its path."""
        tree = self.tree
        keys, level = np.ones(len(tree), np.uint64), np.zeros(1, np.intp)
        while len(level := tree.children(level)):
            above = keys[tree.parent[level]]
            mixed = (above ^ above >> np.uint64(29)) * np.uint64(0xC2B2AE3D27D4EB4F) + tree.step[level]
            keys[level] = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        return keys

"""A few keys and values of some objects, such as `'alice': Session(cart=['sku-1', …], …)`.

Only a dump that is not private has any. Each example reads a bounded number of edges.
"""

from collections.abc import Iterator
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.classes.lineage import VALUE_TYPES, base_names
from hprof.analysis.graph.graph import Graph
from hprof.analysis.graph.labels import contents_text, object_text, shortened, type_name
from hprof.dumpfile.schema import EdgeKind

_EXAMPLES: Final = 3
_LONGEST_EXAMPLE, _LONGEST_VALUE = 90, 32  # characters, so that an example fits on a line of the report
_DEPTH, _PARTS_EACH = 3, 3
_MOST_EDGES: Final = 24  # that are read of an object inside an example

_ENTRY_KINDS: Final = (EdgeKind.ITEM, EdgeKind.VALUE, EdgeKind.MEMBER)
_FIELD_KINDS: Final = (EdgeKind.ATTRIBUTE, EdgeKind.SLOT)
_BRACKETS: Final = {"dict": "{}", "list": "[]", "tuple": "()", "set": "{}", "frozenset": "{}"}


class Examples:
    """`parent_edge` gives the key under which an object is kept."""

    def __init__(self, graph: Graph, parent_edge: NDArray[np.int32]) -> None:
        self._graph, self._parent_edge = graph, parent_edge
        self._bases = base_names(graph) if graph.has_values else []
        self._values_seen = 0

    def of(self, nodes: NDArray[Any]) -> list[str]:
        """The first, the middle and the last of these; of one container, its entries. Each has some value."""
        graph = self._graph
        if not graph.has_values or not len(nodes):
            return []
        pairs = [(int(self._parent_edge[node]), node) for node in _spread(nodes)]
        if len(nodes) == 1:
            start, stop = graph.first_edge[nodes[0] : nodes[0] + 2].tolist()
            entries = np.flatnonzero(np.isin(graph.edge_kind[start:stop] & EdgeKind.MASK, _ENTRY_KINDS))
            pairs = [(start + n, int(graph.edge_target[start + n])) for n in _spread(entries)] or pairs
        examples = []
        for edge, node in pairs:
            self._values_seen = 0
            text = shortened(self._key(edge, _DEPTH) + self._text(node, _DEPTH), _LONGEST_EXAMPLE)
            examples += [text] * bool(self._values_seen)
        return list(dict.fromkeys(examples))

    def _key(self, edge: int, depth: int) -> str:
        """A dict's edge to a key comes just before that to its value."""
        graph = self._graph
        if edge < 1 or self._kind(edge) != EdgeKind.VALUE or self._kind(edge - 1) != EdgeKind.KEY:
            return ""
        return f"{self._text(int(graph.edge_target[edge - 1]), depth - 1)}: "

    def _text(self, node: int, depth: int) -> str:
        graph, kind = self._graph, self._graph.types[self._graph.type[node]]
        lineage = [kind.name] * kind.is_builtin + self._bases[graph.type[node]]
        if value_type := next((name for name in lineage if name in VALUE_TYPES), None):
            return self._value(node, value_type)
        if kind.name == "NoneType":
            return "None"
        if graph.name[node] or node in graph.described:
            return f"<{contents_text(graph, 0, node)}>"
        parts: list[str] = []
        for edge in self._parts(node):
            if len(parts) == (_PARTS_EACH if depth > 0 else 0):
                parts.append("…")
                break
            is_field = self._kind(edge) in _FIELD_KINDS
            label = f"{graph.text(graph.edge_name[edge])}=" if is_field else self._key(edge, depth)
            parts.append(label + self._text(int(graph.edge_target[edge]), depth - 1))
        if kind.is_builtin and kind.name in _BRACKETS:
            return ", ".join(parts).join(_BRACKETS[kind.name])
        return f"{type_name(graph, node)}({', '.join(parts)})" if parts else f"<{object_text(graph, node)}>"

    def _value(self, node: int, value_type: str) -> str:
        graph = self._graph
        text = graph.text(graph.name[node])
        self._values_seen += bool(text)
        if value_type not in ("str", "bytes"):
            if text and type_name(graph, node) == "bool":
                return str(text != "0")
            return text[:_LONGEST_VALUE] or f"<{type_name(graph, node)}>"
        if graph.length[node] and not text:  # the dump was cut before it
            return f"<{type_name(graph, node)}>"
        more = "…" * (len(text) > _LONGEST_VALUE)
        return (
            repr(text[:_LONGEST_VALUE] + more) if value_type == "str" else f"b'{text[:_LONGEST_VALUE]}{more}'"
        )

    def _parts(self, node: int, is_namespace: bool = False) -> Iterator[int]:
        """The edges to its first entries and attributes, also where a `__dict__` has those."""
        graph, start = self._graph, int(self._graph.first_edge[node])
        for edge in range(start, min(int(graph.first_edge[node + 1]), start + _MOST_EDGES)):
            kind = self._kind(edge)
            if kind in _ENTRY_KINDS or (kind in _FIELD_KINDS and graph.text(graph.edge_name[edge])):
                yield edge
            elif kind == EdgeKind.INTERNAL and graph.text(graph.edge_name[edge]) == "__dict__":
                yield from () if is_namespace else self._parts(int(graph.edge_target[edge]), True)

    def _kind(self, edge: int) -> int:
        return int(self._graph.edge_kind[edge]) & EdgeKind.MASK


def _spread(values: NDArray[Any]) -> list[int]:
    """A few, evenly from the first to the last."""
    count = min(len(values), _EXAMPLES)
    return list(values[np.linspace(0, len(values) - 1, count).round().astype(np.intp)].tolist())

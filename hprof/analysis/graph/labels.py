"""What single objects and references are called: `dict`, `function load`, `._entries`, `[3]`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.graph import Graph
from hprof.dumpfile.schema import EdgeKind

CONTAINER_KINDS = range(EdgeKind.ITEM, EdgeKind.MEMBER + 1)

_LONGEST_COLUMNS = 220  # three long names, and a count of the rest
_UNNAMED_EDGE_TEXT = {
    EdgeKind.ATTRIBUTE: "attribute",
    EdgeKind.GLOBAL: "global",
    EdgeKind.LOCAL: "temporary",
    EdgeKind.CELL: "closure",
    EdgeKind.ITEM: "[…]",
    EdgeKind.KEY: "key",
    EdgeKind.VALUE: "[…]",
    EdgeKind.MEMBER: "member",
    EdgeKind.TYPE: "its type",
    EdgeKind.WEAK: "weakly",
}
_SYNTHETIC_TYPE_TEXT = {
    "(thread)": "thread",
    "(frame)": "frame",
    "(exit handlers)": "table of exit handlers",
    "(interned strings)": "table of interned strings",
}
_NAMED_EDGE_TEXT = {
    EdgeKind.GLOBAL: "{}",
    EdgeKind.LOCAL: "local {}",
    EdgeKind.CELL: "closure {}",
    EdgeKind.VALUE: "[{}]",
    EdgeKind.WEAK: "weakly .{}",
}
# The dtypes that pandas keeps in classes of its own. Any other column is told by its array's class.
_COLUMN_DTYPES = {
    "ArrowStringArray": "string",
    "ArrowStringArrayNumpySemantics": "string",
    "StringArray": "string",
    "Categorical": "category",
    "DatetimeArray": "datetime64",
    "TimedeltaArray": "timedelta64",
    "PeriodArray": "period",
    "IntervalArray": "interval",
    "BooleanArray": "boolean",
    "IntegerArray": "nullable int",
    "FloatingArray": "nullable float",
}


def type_name(graph: Graph, node: int) -> str:
    name = graph.types[graph.type[node]].name
    return _SYNTHETIC_TYPE_TEXT.get(name) or shortened(name.rpartition("<locals>.")[2])


def object_text(graph: Graph, node: int) -> str:
    """An object's type, and its name if it has one: `dict`, `function load`, `class Invoice`."""
    kind, name = type_name(graph, node), shortened(graph.given_names.of(node) or graph.text(graph.name[node]))
    return f"{'class' if kind == 'type' else kind} {name.replace('.<locals>', '')}" if name else kind


def arrays_text(graph: Graph, nodes: NDArray[Any]) -> str:
    """What some arrays of one type have in common: `ndarray float64[32], views of 86 MiB in all`."""
    kind, form = type_name(graph, nodes[0]), shortened(graph.described.form(nodes))
    what = f"{kind} {form}" if form[:1].isalpha() else kind + form
    return f"{what}, {base}" if (base := graph.described.base(nodes)) else what


def is_column(graph: Graph, edge: int) -> bool:
    """Whether the edge is a frame's shortcut with a name such as `column 'price'` or `columns 0 and 1`."""
    is_shortcut = edge >= graph.first_edge[1] and graph.edge_kind[edge] == EdgeKind.SHORTCUT
    return bool(is_shortcut) and " " in graph.text(graph.edge_name[edge])


def column_text(graph: Graph, nodes: NDArray[Any]) -> str:
    """The dtype of the arrays that have a column's values."""
    kind = type_name(graph, nodes[0])
    return shortened(graph.described.dtype(nodes)) or _COLUMN_DTYPES.get(kind, kind)


def contents_text(graph: Graph, edge: int, node: int) -> str:
    """What an edge leads to, with what the dump tells of an array: `ndarray float64[32]`."""
    if is_column(graph, edge):
        return column_text(graph, np.array([node]))
    is_array = node in graph.described and not graph.given_names.of(node)
    return arrays_text(graph, np.array([node])) if is_array else object_text(graph, node)


def unnamed_edge_text(graph: Graph, edge: int) -> str:
    kind = int(graph.edge_kind[edge]) & EdgeKind.MASK
    if kind == EdgeKind.MEMBER and type_name(graph, graph.edge_source(edge)) == "_lru_cache_wrapper":
        return "cached keys and results"
    return _UNNAMED_EDGE_TEXT.get(kind, "")


def edge_text(graph: Graph, edge: int, alone: bool = True) -> str:
    """Unless the edge stands `alone`, its index or key is left out, since its likes have others."""
    kind = int(graph.edge_kind[edge]) & EdgeKind.MASK
    if graph.edge_kind[edge] & EdgeKind.FOUND:
        return f"hidden in {shortened(graph.text(graph.edge_name[edge])) or 'C'}"
    if kind == EdgeKind.ITEM and alone:
        return f"[{graph.edge_name[edge]}]"
    name = graph.text(graph.edge_name[edge]) if alone or kind not in CONTAINER_KINDS else ""
    if not name:
        return unnamed_edge_text(graph, edge)
    if is_column(graph, edge):
        return shortened(name, _LONGEST_COLUMNS)
    return _NAMED_EDGE_TEXT.get(kind, ".{}").format(shortened(name))


def shortened(text: str, most: int = 80) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"

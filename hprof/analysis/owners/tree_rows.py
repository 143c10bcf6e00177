"""What the two trees of owners share: how a row stands for those left out, and how rows are told apart."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from hprof.analysis.graph.graph import Graph
from hprof.analysis.graph.labels import type_name

Row = dict[str, Any]

_LEAST_SHARE_LEFT_OUT = 0.01  # of the row above


def add_left_out(row: Row, count: int, amount: int) -> None:
    """Adds a last child for the objects just below a row that have none, unless they hardly matter."""
    if count and amount >= row["retained_bytes"] * _LEAST_SHARE_LEFT_OUT:
        name = f"({count:,} {'more ' if row['children'] else ''}object{'s' * (count > 1)}, not shown)"
        row["children"].append(
            {"name": name, "type": "", "count": count, "retained_bytes": amount, "children": []}
        )


def tell_types_apart(graph: Graph, rows: Sequence[tuple[Row, int]]) -> None:
    """Gives the module of each type that has a namesake in the tree. Each row comes with an example node."""
    kinds = [(type_name(graph, node), graph.types[graph.type[node]].module) for _, node in rows]
    uses = Counter(name for name, _ in set(kinds))
    for (row, _), (name, module) in zip(rows, kinds, strict=True):
        if uses[name] > 1 and module and name in row["name"]:
            before, _, after = row["name"].rpartition(name)
            row["name"] = f"{before}{module}.{name}{after}"

"""Matches a dump's types against a name or a pattern. A `+` at its end is for the caller to act on."""

import fnmatch
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.classes.lineage import ancestors
from hprof.analysis.graph.graph import Graph
from hprof.analysis.graph.ranges import rows_where
from hprof.dumpfile.schema import ObjectFlag
from hprof.errors import Error


def types_called(graph: Graph, name: str, main: str) -> NDArray[np.bool_]:
    """For each of the graph's types, whether it has this name. `main` is another name for `__main__`."""
    if not isinstance(name, str):
        raise Error(f'a type goes by its name, such as "dict", not {name!r:.80}')
    matches = _matcher(name.removesuffix("+"))
    named = [
        any(matches(module, each.name) for module in {each.module, each.module.replace("__main__", main)})
        for each in graph.types
    ]
    return np.array(named)


def types_derived(graph: Graph, name: str, named: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """For each type, whether one of its ancestors has the name. `named` is what `types_called` gave."""
    name = name.removesuffix("+")
    matches = _matcher(name)
    by_address = {each.address: is_named for each, is_named in zip(graph.types, named.tolist(), strict=True)}

    def is_called(node: int) -> bool:
        """A dump does not have the module of a class that has no objects of its own, so any will do."""
        if (is_named := by_address.get(int(graph.address[node]))) is not None:
            return bool(is_named)
        own = graph.text(graph.name[node])
        return matches("", own) or name.endswith(f".{own}")

    lineages = ancestors(graph)
    called = set(filter(is_called, {node for nodes in lineages for node in nodes}))
    return np.array([not called.isdisjoint(nodes) for nodes in lineages])


def instances(graph: Graph, types: NDArray[np.bool_]) -> NDArray[np.intp]:
    types[0] = False
    rows, type_of, flags = np.flatnonzero(types).tolist(), graph.type, graph.flags

    def is_instance(batch: slice) -> Any:
        has_type = type_of[batch] == rows[0] if len(rows) == 1 else types.take(type_of[batch])
        return has_type & (flags[batch] & ObjectFlag.OWN == 0)

    return rows_where(graph.node_count if rows else 0, is_instance)


def _matcher(name: str) -> Callable[[str, str], bool]:
    """A pattern with no dot is for the class's own name, so that `Order*` is not all of a module `Orders`."""
    if "*" not in name:
        return lambda module, own: f".{module}.{own}".endswith(f".{name}")
    pattern = re.compile(fnmatch.translate(re.sub(r"([\[?])", r"[\1]", f"*.{name}")))
    if "." in name:
        return lambda module, own: bool(pattern.match(f".{module}.{own}"))
    return lambda module, own: bool(pattern.match("." + own.rpartition(".")[2]))

"""Finds objects by the name of their type, as `Dump.find` and `hprof why` take it."""

import difflib
import fnmatch
import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.graph.lineage import ancestors
from hprof.dumpfile.schema import ObjectFlag
from hprof.errors import Error
from hprof.notice import warn_once

_MOST_NAMED = 3


def nodes_of_type(analysis: FileAnalysis, name: str) -> NDArray[np.intp]:
    """A type goes by its name, with as much of its module and enclosing classes in front as one likes.

    `*` stands for any text, and a `+` at the end takes in subclasses. Without it, the user is told of them.
    """
    if not isinstance(name, str):
        raise Error(f'a type goes by its name, such as "dict", not {name!r:.80}')
    graph = analysis.graph
    named, derived = _types_called(analysis, name.removesuffix("+"))
    if name.endswith("+"):
        return _nodes(analysis, named | derived)
    nodes = _nodes(analysis, named)
    # Nobody who asks for dict or int means every subclass that the standard library has.
    is_plain = len(nodes) and all(graph.types[row].is_builtin for row in np.flatnonzero(named))
    if not is_plain and (derived := derived & ~named).any() and len(others := _nodes(analysis, derived)):
        rows = np.argsort(-(counts := np.bincount(graph.type[others])), kind="stable")[:_MOST_NAMED]
        names = ", ".join(dict.fromkeys(graph.types[row].name for row in rows if counts[row]))
        warn_once(
            f"{name} leaves out {len(others):,} of its subclasses' objects, such as {names}: use {name}+"
        )
    return nodes


def no_such_type(analysis: FileAnalysis, name: str) -> Error:
    known = {each.name.rpartition(".")[2] for each in analysis.graph.types}
    close = difflib.get_close_matches(name.rpartition(".")[2], known - {name}, 3, 0.7)
    hint = f": did you mean {' or '.join(close)}?" if close else ""
    return Error(f"{analysis.contents.path} has no object of the type {name}{hint}")


def _types_called(analysis: FileAnalysis, name: str) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """For each of the graph's types, whether it has this name, and whether one of its ancestors has."""
    graph, main, matches = analysis.graph, analysis.user_code.main_name, _matcher(name)
    named = [
        any(matches(module, each.name) for module in {each.module, each.module.replace("__main__", main)})
        for each in graph.types
    ]
    by_address = {each.address: is_named for each, is_named in zip(graph.types, named, strict=True)}

    def is_called(node: int) -> bool:
        """A dump does not have the module of a class that has no objects of its own, so any will do."""
        if (is_named := by_address.get(int(graph.address[node]))) is not None:
            return is_named
        own = graph.text(graph.name[node])
        return matches("", own) or name.endswith(f".{own}")

    lineages = ancestors(graph)
    called = set(filter(is_called, {node for nodes in lineages for node in nodes}))
    return np.array(named), np.array([not called.isdisjoint(nodes) for nodes in lineages])


def _matcher(name: str) -> Callable[[str, str], bool]:
    """A pattern with no dot is for the class's own name, so that `Order*` is not all of a module `Orders`."""
    if "*" not in name:
        return lambda module, own: f".{module}.{own}".endswith(f".{name}")
    pattern = re.compile(fnmatch.translate(re.sub(r"([\[?])", r"[\1]", f"*.{name}")))
    if "." in name:
        return lambda module, own: bool(pattern.match(f".{module}.{own}"))
    return lambda module, own: bool(pattern.match("." + own.rpartition(".")[2]))


def _nodes(analysis: FileAnalysis, types: NDArray[np.bool_]) -> NDArray[np.intp]:
    graph = analysis.graph
    types[0] = False
    nodes = np.flatnonzero(types[graph.type])
    return nodes.compress(graph.flags[nodes] & ObjectFlag.OWN == 0)

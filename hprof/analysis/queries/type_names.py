"""Finds objects by the name of their type, as `Dump.find` and `hprof why` take it."""

import difflib

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.graph.classes.type_search import instances, types_called, types_derived
from hprof.errors import Error
from hprof.notice import warn_once

_MOST_NAMED = 3


def nodes_of_type(analysis: FileAnalysis, name: str) -> NDArray[np.intp]:
    """A type goes by its name, with as much of its module and enclosing classes in front as one likes.

    `*` stands for any text, and a `+` at the end takes in subclasses.
    """
    graph = analysis.graph
    named = types_called(graph, name, analysis.user_code.main_name)
    return instances(graph, named | types_derived(graph, name, named) if name.endswith("+") else named)


def tell_of_subclasses(analysis: FileAnalysis, name: object) -> None:
    if isinstance(name, str) and (sentence := _left_out(analysis, name)):
        warn_once(sentence)


def _left_out(analysis: FileAnalysis, name: str) -> str:
    """Nobody who asks for dict or int means every subclass that the standard library has."""
    graph = analysis.graph
    named = types_called(graph, name, analysis.user_code.main_name)
    is_plain = named.any() and all(graph.types[row].is_builtin for row in np.flatnonzero(named))
    if is_plain or name.endswith("+"):
        return ""
    if not len(others := instances(graph, types_derived(graph, name, named) & ~named)):
        return ""
    counts = np.bincount(graph.type[others])
    rows = np.argsort(-counts, kind="stable")[:_MOST_NAMED]
    names = ", ".join(dict.fromkeys(graph.types[row].name for row in rows if counts[row]))
    return f"{name} leaves out {len(others):,} of its subclasses' objects, such as {names}: use {name}+"


def no_such_type(analysis: FileAnalysis, name: str) -> Error:
    if sentence := _left_out(analysis, name):
        return Error(sentence)
    known = {each.name.rpartition(".")[2] for each in analysis.graph.types}
    close = difflib.get_close_matches(name.rpartition(".")[2], known - {name}, 3, 0.7)
    hint = f": did you mean {' or '.join(close)}?" if close else ""
    return Error(f"{analysis.contents.path} has no object of the type {name}{hint}")

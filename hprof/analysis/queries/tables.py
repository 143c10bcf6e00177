"""A file's tables as plain arrays: what exporters and notebooks get from `Dump.table()`."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from hprof.dumpfile.contents import Contents
from hprof.dumpfile.schema import GRAPH_TABLES, TABLES
from hprof.errors import Error


def table(contents: Contents, name: str) -> Mapping[str, Any]:
    """A table of the dump format: a read-only array or a list of text for each column."""
    if name in GRAPH_TABLES:
        raise Error(f"the table {name} is part of the object graph: use object_graph()")
    if name not in TABLES and name not in contents.tables:
        known = sorted({*TABLES, *contents.tables} - GRAPH_TABLES)
        raise Error(f"there is no table {name!r}: choose from {', '.join(known)}")
    return {
        column: list(values) if isinstance(values, list) else read_only(values)
        for column, values in contents.table(name).items()
    }


def read_only(values: NDArray[Any]) -> NDArray[Any]:
    view = values.view()
    view.flags.writeable = False
    return view

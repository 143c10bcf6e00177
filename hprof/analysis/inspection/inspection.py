"""What a plugin is given in `hprof_inspect`."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hprof.analysis.graph.classes.type_search import instances, types_called, types_derived
from hprof.analysis.graph.graph import Reach
from hprof.analysis.graph.ranges import joined_ranges
from hprof.analysis.inspection.groups import Groups
from hprof.analysis.inspection.yours import Yours
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.schema import EdgeKind, ObjectFlag
from hprof.errors import Error

_GOLDEN = 0.6180339887498949  # its multiples fall evenly, and in step with no pattern in the data
# The tables about objects, and their columns of names.
_TABLES = {"arrays": ("dtype", "shape", "column"), "duplicates": (), "columns": ("name",)}


class Piece(NamedTuple):
    nodes: NDArray[Any]
    kind: str
    saving_bytes: int
    finding: str
    change: str


class Remarks(NamedTuple):
    """What one plugin has said. It counts only if the plugin returns."""

    names: list[tuple[NDArray[Any], str]]
    pieces: list[Piece]


class Inspection:
    """The objects of one dump, as arrays. An object goes by its *node*, as in `ObjectGraph`; 0 is none.

    Wherever `nodes` are asked for, give one, a list or an array.
    """

    def __init__(self, contents: Contents, groups: Groups, yours: Yours, remarks: Remarks) -> None:
        self._contents, self._groups, self._yours, self._remarks = contents, groups, yours, remarks
        self._tree, self._graph = groups.tree, groups.tree.graph

    def find(self, type_name: str) -> NDArray[np.intp]:
        """The nodes of a type's objects. It goes by its name, as in `Dump.find`."""
        types = types_called(self._graph, type_name, self._tree.user_code.main_name)
        if type_name.endswith("+"):
            types |= types_derived(self._graph, type_name, types)
        return instances(self._graph, types)

    def column(self, name: str, nodes: ArrayLike | None = None) -> NDArray[Any]:
        """One fact about each of these nodes, or about all. Do not change the array.

        The facts are id, type, name, size, retained_size, untouched, length, refcount, rooted, group
        and group_count.
        """
        graph, tree = self._graph, self._tree
        stored = {
            "id": "address",
            "size": "size",
            "retained_size": "retained",
            "length": "length",
            "refcount": "refcount",
        }
        worked_out: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
            "type": lambda some: _texts(graph.type[some], self._type_name),
            "name": lambda some: _texts(graph.name[some], graph.text),
            "untouched": self._untouched,
            "rooted": lambda some: (
                (tree.reach[some] == Reach.ROOTED) & (graph.flags[some] & ObjectFlag.OWN == 0)
            ),
            "group": self._groups.of,
            "group_count": self._groups.counts,
        }
        if name in worked_out:
            return worked_out[name](np.arange(graph.node_count) if nodes is None else self._checked(nodes))
        if name not in stored:
            raise Error(f"there is no column {name!r}: choose from {', '.join([*stored, *worked_out])}")
        column = getattr(graph, stored[name])
        if nodes is not None:
            some: NDArray[Any] = column[self._stretch(nodes) or self._checked(nodes)]
            return some.astype(np.uint64 if name == "id" else np.int64)
        values: NDArray[Any] = column[:]
        values.flags.writeable = False
        return values

    def references(self, nodes: ArrayLike, most: int | None = None) -> Mapping[str, NDArray[Any]]:
        """What these nodes refer to, in order: `source` (a position in `nodes`), `target`, `kind` and `name`.

        Of a node with more than `most` references, so many are chosen evenly.
        """
        graph, nodes = self._graph, self._checked(nodes)
        starts = graph.first_edge[nodes].astype(np.int64)
        degrees = graph.first_edge[nodes + 1] - starts
        taken = degrees if most is None else np.minimum(degrees, max(most, 0))
        source = np.repeat(np.arange(len(nodes)), taken)
        ranks = joined_ranges(np.zeros_like(taken), taken)
        if (taken < degrees).any():
            low, high = ((ranks + end) * degrees[source] // taken[source] for end in (0, 1))
            ranks = low + (np.arange(len(ranks)) * _GOLDEN % 1 * (high - low)).astype(np.int64)
        edges = starts[source] + ranks
        kinds = graph.edge_kind[edges] & EdgeKind.MASK
        names = _texts(graph.edge_name[edges] * (kinds != EdgeKind.ITEM), graph.text)
        return {"source": source, "target": graph.edge_target[edges], "kind": kinds, "name": names}

    def is_yours(self, node: int) -> bool:
        """Whether it is part of the user's data, and not something that a library keeps for itself."""
        return self._yours.has(int(self._checked(node)[0]))

    def place(self, nodes: ArrayLike) -> str:
        """Where one object is, or most of several, in short: `ITEMS[…].country`."""
        return self._groups.place(self._some(nodes))

    def record(self, kind: str) -> dict[str, Any]:
        """A map record of the dump format, as from `Dump.record`."""
        return copy.deepcopy(self._contents.record(kind))

    def table(self, name: str) -> Mapping[str, NDArray[Any]]:
        """The table `arrays`, `duplicates` or `columns` of the dump format, with its names as text.

        Each row's object is in the column `node`.
        """
        if name not in _TABLES:
            raise Error(f"there is no table {name!r} about objects: choose from {', '.join(_TABLES)}")
        graph, table = self._graph, self._contents.table(name)
        columns = {key: np.array(values) for key, values in table.items()}
        columns |= {key: _texts(columns[key], graph.text) for key in _TABLES[name]}
        if name == "arrays":
            columns["node"] = graph.described.node_of_row.copy()
        for key in {"node", "twin"} & columns.keys():
            columns[key][columns[key] >= graph.node_count] = 0
        return columns

    def name(self, nodes: ArrayLike, text: str) -> None:
        """Give objects a name, which paths show after their type: `Session expired`."""
        self._remarks.names.append((self._checked(nodes), _text("a name", text)))

    def advise(self, nodes: ArrayLike, kind: str, saving_bytes: int, finding: str, change: str) -> None:
        """Add a finding about these objects, such as "the 3 sessions in OPEN have expired".

        `change` says what to do, in whole sentences with code in backticks. `kind` names it for programs.
        """
        if not 0 <= saving_bytes < 2**63:
            raise Error(f"saving_bytes can't be {saving_bytes}")
        texts = _text("a finding", finding), _text("a change", change)
        self._remarks.pieces.append(
            Piece(self._some(nodes), _text("a kind", kind), int(saving_bytes), *texts)
        )

    def _checked(self, nodes: ArrayLike) -> NDArray[np.intp]:
        given = np.ravel(nodes)
        if len(given) and (
            given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= self._graph.node_count
        ):
            raise Error("objects go by their nodes, as find() and references() give them")
        return given.astype(np.intp)

    def _stretch(self, nodes: ArrayLike) -> slice | None:
        """A range is read much faster than a list of its nodes."""
        if (
            isinstance(nodes, range)
            and nodes.step == 1
            and 0 <= nodes.start <= nodes.stop <= self._graph.node_count
        ):
            return slice(nodes.start, nodes.stop)
        return None

    def _some(self, nodes: ArrayLike) -> NDArray[np.intp]:
        checked = self._checked(nodes)
        if not checked.any():
            raise Error("at least one object is needed")
        return checked.compress(checked > 0)

    def _type_name(self, row: int) -> str:
        kind = self._graph.types[row]
        return kind.name if kind.is_builtin else f"{kind.module}.{kind.name}"

    def _untouched(self, nodes: NDArray[Any]) -> NDArray[np.int64]:
        blocks = self._tree.blocks
        rows = np.flatnonzero((blocks.untouched > 0) & (blocks.owner > 0))
        distinct, node_of = np.unique(np.concatenate([blocks.owner[rows], nodes]), return_inverse=True)
        sums = np.bincount(node_of[: len(rows)], blocks.untouched[rows], len(distinct))
        amounts: NDArray[np.int64] = sums[node_of[len(rows) :]].astype(np.int64)
        return amounts


def _texts(numbers: NDArray[Any], text_of: Callable[[int], str]) -> NDArray[np.object_]:
    """Each distinct text is one object, however many rows have it."""
    named = np.flatnonzero(numbers)
    distinct, text_of_row = np.unique(numbers[named], return_inverse=True)
    texts = np.full(len(numbers), text_of(0), object)
    texts[named] = np.array([text_of(each) for each in distinct.tolist()], object)[text_of_row]
    return texts


def _text(what: str, text: object) -> str:
    if not isinstance(text, str) or not text.strip():
        raise Error(f"{what} must be some text, not {text!r:.80}")
    return " ".join(text.split())

"""Works out the columns of `objects`, `refs` and `types`. Each method gives the column of its name."""

from functools import cached_property
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.graph.classes.lineage import VALUE_TYPES, base_names, derives_from
from hprof.analysis.graph.labels import edge_text
from hprof.analysis.graph.namespaces import Namespaces
from hprof.analysis.graph.ranges import batches
from hprof.analysis.queries.sql import paths
from hprof.analysis.queries.sql.coding import (
    coded,
    coded_numbers,
    described,
    joined,
    one_each,
    plain,
    positions_among,
)
from hprof.analysis.queries.sql.sample_tables import Allocations
from hprof.analysis.storage.index import Entry
from hprof.dumpfile.schema import EdgeKind, ObjectFlag

# These need the owner of every object, which takes several times as long as all the others together.
OWNER_COLUMNS: Final = ("retained_size", "owner_id", "owner", "path", "thread")


class Objects:
    """A row for each node."""

    def __init__(self, analysis: FileAnalysis) -> None:
        self._analysis, self._graph = analysis, analysis.graph

    def shown(self) -> Entry:
        shown = self._graph.flags & ObjectFlag.OWN == 0
        shown[0] = False
        return plain(shown)

    def id(self) -> Entry:
        return plain(self._graph.address[:])

    def type(self) -> Entry:
        return coded(self._graph.type, [each.name for each in self._graph.types])

    def module(self) -> Entry:
        return coded(self._graph.type, [each.module for each in self._graph.types])

    def type_id(self) -> Entry:
        return coded_numbers(self._graph.type, Types(self._analysis).id()["values"])

    def size(self) -> Entry:
        return plain(self._graph.size[:])

    def retained_size(self) -> Entry:
        return plain(self._graph.retained)

    def length(self) -> Entry:
        return plain(self._graph.length[:])

    def name(self) -> Entry:
        return described(self._graph.name[:] * ~self._is_value(), self._graph.text)

    def value(self) -> Entry:
        return described(self._graph.name[:] * self._is_value(), self._graph.text)

    def owner_id(self) -> Entry:
        return plain(self._graph.address[:][self._owner])

    def path(self) -> Entry:
        positions, texts = self._paths
        return coded(positions[self._analysis.tree.group], texts)

    def owner(self) -> Entry:
        positions, texts = self._paths
        return coded(positions[self._analysis.tree.group[self._owner]], texts)

    def thread(self) -> Entry:
        return coded(*paths.holding_threads(self._analysis.tree, self._owner))

    def weight(self) -> Entry:
        nodes, rows = self._sampled
        blocks = self._analysis.blocks
        stands_for_more = (self._graph.flags[nodes] & ObjectFlag.SAMPLED_ONLY != 0) & blocks.is_object[rows]
        weights, positions = np.unique(blocks.weight[rows[stands_for_more]], return_inverse=True)
        return self._at(nodes[stands_for_more], coded_numbers(positions + 1, np.append(1.0, weights)))

    def age(self) -> Entry:
        ages, positions = np.unique(self._allocations.age()["values"], return_inverse=True)
        return self._at(self._sampled[0], coded_numbers(positions + 1, np.append(np.nan, ages)))

    def line(self) -> Entry:
        return self._at(self._sampled[0], self._allocations.line())

    def stack(self) -> Entry:
        return self._at(self._sampled[0], self._allocations.stack())

    def labels(self) -> Entry:
        return self._at(self._sampled[0], self._allocations.labels())

    def _is_value(self) -> NDArray[np.bool_]:
        is_value: NDArray[np.bool_] = derives_from(self._graph, VALUE_TYPES)[self._graph.type]
        return is_value

    def _at(self, nodes: NDArray[Any], entry: Entry) -> Entry:
        """The entry has a row for each of these nodes. All others get its position 0."""
        positions = np.zeros(self._graph.node_count, entry["values"].dtype)
        positions[nodes] = entry["values"]
        return {**entry, "values": positions}

    @cached_property
    def _owner(self) -> NDArray[np.int32]:
        return paths.owners(self._analysis.tree)

    @cached_property
    def _paths(self) -> tuple[NDArray[np.int32], list[str]]:
        return paths.group_paths(self._analysis.tree)

    @cached_property
    def _sampled(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The nodes that have a sample, and for each its own, or else that of its largest buffer."""
        blocks, sizes = self._analysis.blocks, self._analysis.contents.table("samples")["size"]
        rows = np.flatnonzero(blocks.owner)
        rows = rows[np.lexsort((-sizes[rows], ~blocks.is_object[rows]))]
        nodes, first = np.unique(blocks.owner[rows], return_index=True)
        return nodes, rows[first]

    @cached_property
    def _allocations(self) -> Allocations:
        return Allocations(self._analysis, self._sampled[1])


class Refs:
    """A row for each edge."""

    def __init__(self, analysis: FileAnalysis) -> None:
        self._graph = analysis.graph

    def shown(self) -> Entry:
        graph = self._graph
        is_shown = graph.flags & ObjectFlag.OWN == 0
        is_shown[0] = False
        return plain(np.repeat(is_shown, np.diff(graph.first_edge)) & is_shown[graph.edge_target])

    def source_id(self) -> Entry:
        """An attribute or a global is its object's or its module's, and not a `__dict__`'s."""
        graph, namespaces = self._graph, Namespaces(self._graph)
        sources, holder = paths.edge_sources(graph), np.arange(graph.node_count, dtype=np.int32)
        for batch in batches(graph.edge_count):
            edges = np.flatnonzero(namespaces.leads_to_one(batch)) + batch.start
            edges = edges[edges >= graph.first_edge[1]]
            holder[graph.edge_target[edges]] = sources[edges]
        addresses, of_nodes = np.empty(graph.edge_count, np.uint64), graph.address[:]
        for batch in batches(graph.edge_count):
            is_named = np.isin(self._kinds(batch), (EdgeKind.ATTRIBUTE, EdgeKind.GLOBAL))
            addresses[batch] = of_nodes[np.where(is_named, holder[sources[batch]], sources[batch])]
        return plain(addresses)

    def target_id(self) -> Entry:
        addresses, of_nodes = np.empty(self._graph.edge_count, np.uint64), self._graph.address[:]
        for batch in batches(len(addresses)):
            addresses[batch] = of_nodes[self._graph.edge_target[batch]]
        return plain(addresses)

    def name(self) -> Entry:
        graph = self._graph
        keys = np.empty(graph.edge_count, np.uint64)
        for batch in batches(len(keys)):
            names = graph.edge_name[batch] * (self._kinds(batch) != EdgeKind.ITEM)
            keys[batch] = names.astype(np.uint64) << np.uint64(8) | graph.edge_kind[batch]
        keys[: graph.first_edge[1]] = 0
        positions, distinct = positions_among(keys)
        del keys
        examples = np.zeros(len(distinct), np.int32)
        for batch in batches(len(positions)):
            examples[positions[batch]] = np.arange(batch.start, batch.stop)
        return coded(positions, ["", *map(self._name_of, examples[1:].tolist())])

    def weak(self) -> Entry:
        return plain(self._kinds(slice(None)) == EdgeKind.WEAK)

    def position(self) -> Entry:
        """One more than an item's index, and 0 for any other edge."""
        names = self._graph.edge_name
        positions = names.astype(np.min_scalar_type(min(int(names.max(initial=0)) + 1, 2**63)))
        positions += 1
        positions *= self._kinds(slice(None)) == EdgeKind.ITEM
        return plain(positions)

    def _name_of(self, edge: int) -> str:
        """It stands for all edges of its kind and name, so it must not depend on its source."""
        kind = self._graph.edge_kind[edge] & EdgeKind.MASK
        return "member" if kind == EdgeKind.MEMBER else edge_text(self._graph, edge, kind != EdgeKind.ITEM)

    def _kinds(self, edges: slice) -> NDArray[Any]:
        return self._graph.edge_kind[edges] & EdgeKind.MASK


class Types:
    """A row for each of the graph's types."""

    def __init__(self, analysis: FileAnalysis) -> None:
        self._graph = analysis.graph

    def shown(self) -> Entry:
        graph = self._graph
        has_objects = np.zeros(len(graph.types), np.bool_)
        for batch in graph.batches():
            has_objects[graph.type[batch][graph.flags[batch] & ObjectFlag.OWN == 0]] = True
        has_objects[0] = False
        return plain(has_objects)

    def id(self) -> Entry:
        return plain(np.array([each.address for each in self._graph.types], np.uint64))

    def name(self) -> Entry:
        return one_each([each.name for each in self._graph.types])

    def module(self) -> Entry:
        return one_each([each.module for each in self._graph.types])

    def bases(self) -> Entry:
        return one_each([joined(names) for names in base_names(self._graph)])

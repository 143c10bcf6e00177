"""Chrome DevTools' heap snapshot, and its allocation timeline, which is the same file with times.

The file's nodes are a root, the graph's nodes (of which the first is "(GC roots)"), one node above the
unrooted objects, one above the garbage, and the parts of objects that are too large for one node.
"""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

import hprof

from . import needs
from .call_tree import CallTree
from .json_rows import batches, items, rows, write_array
from .node_ids import MAX_SYNTHETIC, NodeIds

_NODE_TYPES = (
    *("hidden", "array", "string", "object", "code", "closure", "regexp", "number", "native", "synthetic"),
    *("concatenated string", "sliced string", "symbol", "bigint", "object shape"),
)
_EDGE_TYPES = ("context", "element", "property", "internal", "hidden", "shortcut", "weak")
_NODE_FIELDS = ("type", "name", "id", "self_size", "edge_count", "trace_node_id", "detachedness")
_META = {
    "node_fields": _NODE_FIELDS,
    "node_types": [_NODE_TYPES, "string", *["number"] * 5],
    "edge_fields": ["type", "name_or_index", "to_node"],
    "edge_types": [_EDGE_TYPES, "string_or_number", "node"],
    "trace_function_info_fields": ["function_id", "name", "script_name", "script_id", "line", "column"],
    "trace_node_fields": ["id", "function_info_index", "count", "size", "children"],
    "sample_fields": ["timestamp_us", "last_assigned_id"],
    "location_fields": ["object_index", "script_id", "line", "column"],
}
_WIDTH = len(_NODE_FIELDS)
_OBJECT, _SYNTHETIC = map(_NODE_TYPES.index, ("object", "synthetic"))
_ELEMENT, _INTERNAL, _WEAK = map(_EDGE_TYPES.index, ("element", "internal", "weak"))

# For each of the dump's edge kinds: DevTools' edge type, and what to call an edge that has no name.
_EDGE_KINDS = (
    *(("internal", "(internal)"), ("property", "(attribute)"), ("property", "(slot)")),
    *(("property", "(global)"), ("context", "(value stack)"), ("context", "(cell)")),
    *(("element", "(item)"), ("internal", "(key)"), ("property", "(value)")),
    *(("internal", "(member)"), ("internal", "__class__"), ("weak", "(weak)")),
)
# DevTools groups objects by name, but these by node type, which leaves the name free to tell them apart.
_NAMED_AS = {
    **dict.fromkeys(("str", "bytes"), "string"),
    **dict.fromkeys(("int", "float", "complex", "bool"), "number"),
    **dict.fromkeys(("function", "builtin_function_or_method"), "closure"),
    "code": "code",
}
_MAX_NUMBER = 2**32 - 1  # every reader wraps a larger one
_PART = 2**31
_MAX_NODES = 2**28


def write(dump: hprof.Dump, stream: BinaryIO) -> None:
    _Snapshot(dump).write(stream, [])


def write_timeline(dump: hprof.Dump, stream: BinaryIO) -> None:
    slices = dump.table("slices")
    if not len(slices["time_ns"]):
        raise needs.missing(dump, "allocation timeline", "set tracking.enabled = true to record one")
    snapshot = _Snapshot(dump)
    process = dump.record("process")
    # The first sample takes all that is older than tracking, and the last all since the last slice.
    times = np.sort(
        [*slices["time_ns"].tolist(), max(process.get("time_ns", 0), int(slices["time_ns"].max()))]
    )
    start = min(process.get("start_ns") or int(times[0]), int(times[0]))
    last_ids = np.sort([0, *slices["last_id"].tolist(), int(snapshot.graph.allocation_id.max())])
    samples = np.stack([np.append(0, (times - start) // 1000), snapshot.ids.last_before(last_ids)], 1)
    snapshot.write(stream, samples.ravel().tolist())


class _Snapshot:
    def __init__(self, dump: hprof.Dump) -> None:
        graph = self.graph = needs.graph(dump)
        self._count = len(graph.size)
        self._large = np.flatnonzero(graph.size > _MAX_NUMBER)
        self._parts = graph.size[self._large].astype(np.int64) // _PART
        self._part_count = int(self._parts.sum())
        if self._count > _MAX_NODES or self._part_count > MAX_SYNTHETIC - 4:
            raise hprof.Error(f"{dump.path} has more objects or bytes than a heap snapshot can hold")
        tracked = bool(dump.record("sampling").get("tracking") or len(dump.table("slices")["time_ns"]))
        self.ids = NodeIds(graph, tracked)
        self._strings: dict[str, int] = {}  # those that follow the graph's texts
        self._type_names = np.array([self._string(name) for name in graph.types])
        self._tree = CallTree()
        self._calls = np.array([0, *(self._tree.add(stack) + 1 for stack in graph.stacks[1:])])
        self._allocated_count: Counter[int] = Counter()
        self._allocated_bytes: Counter[int] = Counter()
        for site in dump.sites():
            call = self._tree.add(site.stack)
            self._allocated_count[call] += site.allocated_count
            self._allocated_bytes[call] += site.allocated_bytes
        self._functions = {frame: index for index, frame in enumerate(dict.fromkeys(self._tree.frames))}

    def write(self, stream: BinaryIO, samples: list[int]) -> None:
        graph = self.graph
        has_stacks = len(self._tree.frames) > 1
        entries = len(graph.unrooted) + len(graph.garbage)
        header = {
            "meta": _META,
            "node_count": self._count + 3 + self._part_count,
            "edge_count": len(graph.edge_target) + 3 + entries + self._part_count,
            "trace_function_count": len(self._functions) if has_stacks else 0,
        }
        # DevTools scans the text for these keys, in this order.
        stream.write(b'{"snapshot":' + json.dumps(header, separators=(",", ":")).encode())
        write_array(stream, "nodes", self._nodes())
        write_array(stream, "edges", self._edges())
        write_array(stream, "trace_function_infos", items(self._function_infos() if has_stacks else ()))
        stream.write(b',\n"trace_tree":[')
        stream.writelines(self._trace_tree() if has_stacks else ())
        stream.write(b"]")
        write_array(stream, "samples", items(samples))
        write_array(stream, "locations", ())
        write_array(stream, "strings", items([*graph.texts, *self._strings]))
        stream.write(b"}\n")

    def _string(self, text: str) -> int:
        return self._strings.setdefault(text, len(self.graph.texts) + len(self._strings))

    def _nodes(self) -> Iterator[bytes]:
        graph = self.graph
        yield rows(_SYNTHETIC, 0, 1, 0, 3, 0, 0)
        for batch in batches(self._count):
            kinds, names = self._labels(batch)
            ids, sizes = self.ids.of_nodes[batch].copy(), graph.size[batch].astype(np.int64)
            edges = np.diff(graph.first_edge[batch.start : batch.stop + 1]).astype(np.int64)
            large = sizes > _MAX_NUMBER
            edges[large] += sizes[large] // _PART
            sizes[large] %= _PART
            if batch.start == 0:
                kinds[0], names[0], ids[0] = _SYNTHETIC, self._string("(GC roots)"), 3
            yield rows(kinds, names, ids, sizes, edges, self._calls[graph.stack[batch]], 0)
        yield rows(_SYNTHETIC, self._string("(unrooted)"), 5, 0, len(graph.unrooted), 0, 0)
        yield rows(_SYNTHETIC, self._string("(garbage)"), 7, 0, len(graph.garbage), 0, 0)
        owners = np.repeat(self._large, self._parts)
        part_ids = 9 + 2 * np.arange(len(owners))
        yield rows(*self._labels(owners), part_ids, _PART, 0, self._calls[graph.stack[owners]], 0)

    def _labels(self, nodes: slice | NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The node type and the name of each node."""
        types, own_names = self.graph.type[nodes], self.graph.name[nodes]
        kinds, names = np.full(len(types), _OBJECT), self._type_names[types]
        named = np.flatnonzero(own_names)
        for row, type_index, name in zip(
            named.tolist(), types[named].tolist(), own_names[named].tolist(), strict=True
        ):
            type_name = self.graph.types[type_index]
            if type_name in _NAMED_AS:
                kinds[row], names[row] = _NODE_TYPES.index(_NAMED_AS[type_name]), name
            else:
                names[row] = self._string(f"{type_name} {self.graph.texts[name]}")
        return kinds, names

    def _edges(self) -> Iterator[bytes]:
        graph = self.graph
        yield rows(_ELEMENT, [1, 2, 3], np.array([1, self._count + 1, self._count + 2]) * _WIDTH)
        written, part = 0, self._count + 3
        for node, parts in zip(self._large.tolist(), self._parts.tolist(), strict=True):
            yield from self._graph_edges(written, int(graph.first_edge[node]))
            yield rows(_INTERNAL, self._string("(part)"), np.arange(part, part + parts) * _WIDTH)
            written, part = int(graph.first_edge[node]), part + parts
        yield from self._graph_edges(written, len(graph.edge_target))
        for entries in graph.unrooted, graph.garbage:
            for batch in batches(len(entries)):
                yield rows(_ELEMENT, np.arange(batch.start, batch.stop), _offsets(entries[batch]))

    def _graph_edges(self, start: int, stop: int) -> Iterator[bytes]:
        graph = self.graph
        edge_types = np.array([_EDGE_TYPES.index(name) for name, _ in _EDGE_KINDS], np.uint8)
        unnamed = np.array([self._string(name) for _, name in _EDGE_KINDS])
        for batch in batches(stop - start):
            edges = slice(start + batch.start, start + batch.stop)
            kinds, retains = graph.edge_kind[edges], graph.edge_retains[edges]
            types, names = edge_types[kinds], np.minimum(graph.edge_name[edges].astype(np.int64), _MAX_NUMBER)
            has_name = np.where(types == _ELEMENT, retains, names > 0)
            yield rows(
                np.where(retains, types, _WEAK),
                np.where(has_name, names, unnamed[kinds]),
                _offsets(graph.edge_target[edges]),
            )

    def _function_infos(self) -> Iterator[int]:
        scripts = {"": 0}
        for frame, index in self._functions.items():
            script = scripts.setdefault(frame.file, len(scripts))
            line = min(frame.line, _MAX_NUMBER)
            yield from (index, self._string(frame.function), self._string(frame.file), script, line, 0)

    def _trace_tree(self) -> Iterator[bytes]:
        for call, follows in self._tree.tour():
            if call is None:
                yield b"]"
            else:
                function = self._functions[self._tree.frames[call]]
                count, size = self._allocated_count[call], self._allocated_bytes[call]
                yield b"%s%d,%d,%d,%d,[" % (b"," * follows, call + 1, function, count, size)


def _offsets(nodes: NDArray[Any]) -> NDArray[Any]:
    return (nodes.astype(np.int64) + 1) * _WIDTH

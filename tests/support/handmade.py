"""Builds a dump by hand, so that a test knows the right answer to every question about it.

heap = HandmadeHeap()
module = heap.root(heap.add("module", name="app"), "app")
cache = heap.add("dict", size=4096, length=1)
heap.edge(module, cache, EdgeKind.GLOBAL, "CACHE")
heap.sample(heap.stack(("load", "app.py", 41)), size=4096, owner=cache)
path = heap.write(tmp_path / "app.hpdump")

An object is named by its address, and the nth object added is node n of the graph.
"""

import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from hprof.analysis.graph.graph import Graph
from hprof.dumpfile.read import read
from hprof.dumpfile.schema import MAX_TEXT, TABLES, TEXT_COLUMNS, EdgeKind, ObjectFlag, RootKind, StackFlag
from hprof.dumpfile.write import HEADER, encode_record

START_NS = 1_700_000_000 * 10**9
_CHUNK_ROWS = 512  # with MAX_TEXT, keeps a chunk well inside MAX_PAYLOAD


class HandmadeHeap:
    def __init__(self, **process):
        defaults = {
            "pid": 412,
            "parent_pid": 1,
            "run": "20231114-221320-ab12",
            "program": "app.py",
            "python": "3.11.7",
            "hprof": "0.1.0",
            "start_ns": START_NS,
            "time_ns": START_NS + 60 * 10**9,
            "reason": "manual",
            "rss_bytes": 64 << 20,
            "used_bytes": 64 << 20,
            "limit_bytes": None,
            "limit_kind": None,
            "consistent": True,
            "library_paths": [],
            "labels": {},
        }
        self.maps = defaultdict(dict, process=defaults | process)
        self.rows = defaultdict(list)
        self._objects = {}
        self._edges = defaultdict(list)
        self._ids = defaultdict(dict)

    def row(self, table, **columns):
        """Add a row to any table but `objects` and `edges`. Columns left out are 0 or empty."""
        self.rows[table].append(columns)

    def add(self, type="object", size=16, *, module="builtins", name="", address=None, **columns):
        """Add an object and return its address. Unless given, its refcount is the number of edges to it."""
        address = 0x7F0000000000 + 64 * len(self._objects) if address is None else address
        self._objects[address] = {
            "address": address,
            "type": self._id("types", name=type, module=module),
            "size": size,
            "flags": ObjectFlag.TRACKED,
            "name": self.name(name),
            **columns,
        }
        return address

    def edge(self, source, target, kind=EdgeKind.ATTRIBUTE, name=""):
        """Add a reference and return its target. `name` is text, or the index of an item."""
        name = self.name(name) if isinstance(name, str) else name
        self._edges[source].append({"target": target, "kind": kind, "name": name})
        return target

    def root(self, address, name="", kind=RootKind.MODULE):
        self.row("roots", address=address, kind=kind, name=self.name(name))
        return address

    def name(self, text):
        return self._id("names", text=text) if text else 0

    def stack(self, *frames, truncated=False):
        """The id of a stack of (function, file, line) or (function, library, 0, True), innermost first."""
        stack = 0
        for function, file, line, *native in reversed(frames):
            flags = StackFlag.NATIVE * any(native) | StackFlag.TRUNCATED * (truncated and stack == 0)
            symbols = {"function": self._id("symbols", text=function), "file": self._id("symbols", text=file)}
            stack = self._id("stacks", parent=stack, line=line, flags=flags, **symbols)
        return stack

    def site(self, stack, live_bytes=0, **columns):
        same = dict.fromkeys(("live_bytes", "peak_bytes", "allocated_bytes"), live_bytes)
        self.row("sites", stack=stack, **(same | {"live_count": 1, "allocated_count": 1} | columns))

    def sample(self, stack, size=0, owner=None, counted=1, **columns):
        """Add a sample, which stands only for itself unless it has an `interval`."""
        number = len(self.rows["samples"]) + 1
        defaults = {"id": number, "address": 0x550000000000 + 64 * number, "time_ns": START_NS + number}
        row = defaults | {"stack": stack, "size": size, "thread_id": 412} | columns
        self.row("samples", **row)
        if owner is not None:
            self.row("owners", block=row["address"], object=owner, counted=counted)

    def encode(self, complete=True):
        edges = [edge for address in self._objects for edge in self._edges[address]]
        counted = Counter(
            edge["target"]
            for edge in edges
            if edge["kind"] & EdgeKind.MASK != EdgeKind.WEAK and not edge["kind"] & EdgeKind.BORROWED
        )
        objects = [
            {"refcount": counted[address], "edges": len(self._edges[address]), **row}
            for address, row in self._objects.items()
        ]
        tables = {**self.rows, "objects": objects, "edges": edges}
        parts = [HEADER, *(encode_record(kind, fields) for kind, fields in self.maps.items())]
        for table, names in TABLES.items():
            rows = tables.get(table, [])
            empty = {name: "" if (table, name) in TEXT_COLUMNS else 0 for name in names}
            parts.append(
                encode_table(table, {name: [row.get(name, empty[name]) for row in rows] for name in names})
            )
        if complete:
            parts.append(encode_record("end", {"objects": len(objects), "edges": len(edges)}))
        return b"".join(parts)

    def write(self, path, complete=True):
        Path(path).write_bytes(self.encode(complete))
        return path

    def contents(self):
        with tempfile.TemporaryDirectory() as folder:
            return read(self.write(Path(folder, "handmade.hpdump")))

    def graph(self):
        return Graph(self.contents())

    def _id(self, table, **columns):
        ids, key = self._ids[table], tuple(columns.values())
        if key not in ids:
            ids[key] = len(ids) + 1
            self.row(table, id=ids[key], **columns)
        return ids[key]


def encode_table(name, columns):
    """Encode equally long columns, of text or of numbers from 0 to 2**64 - 1, as the records of a table."""
    lengths = {len(values) for values in columns.values()}
    if len(lengths) > 1:
        raise ValueError(f"the columns of {name} differ in length")
    rows, records = max(lengths, default=0), []
    for start in range(0, rows, _CHUNK_ROWS):
        stop = min(start + _CHUNK_ROWS, rows)
        chunk = {column: _encode_column(values[start:stop]) for column, values in columns.items()}
        records.append(encode_record(name, {"rows": stop - start, "columns": chunk}))
    return b"".join(records)


def _encode_column(values):
    data = bytearray()
    if isinstance(values[0], str):
        for value in values:
            text = value[:MAX_TEXT].encode("utf-8", "surrogatepass")
            _put_varint(data, len(text))
            data += text
        return "text", data
    for value in values:
        _put_varint(data, int(value))
    return "varint", data


def _put_varint(data, value):
    if not 0 <= value < 1 << 64:
        raise ValueError(f"{value} does not fit in a column of unsigned 64-bit numbers")
    while value >= 0x80:
        data.append(value & 0x7F | 0x80)
        value >>= 7
    data.append(value)

"""Reads a dump or a recorder file. Whatever the bytes, the result is Contents or a DumpError."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BufferedReader, BytesIO
from typing import Any, BinaryIO

import msgpack

from hprof.dumpfile.contents import Contents, Progress
from hprof.dumpfile.encoded import OpenFile, Payload
from hprof.dumpfile.maps import check_map, is_map_kind
from hprof.dumpfile.names import RECORDER_SUFFIX
from hprof.dumpfile.recorder.reader import MAGIC, read_recorder
from hprof.dumpfile.records import Record, damaged, last_record, records
from hprof.dumpfile.schema import FORMAT_NAME, FORMAT_VERSION, GRAPH_TABLES, LARGE_TABLES, TABLES
from hprof.dumpfile.table import Layout, Table
from hprof.dumpfile.write import HEADER
from hprof.errors import DumpError

__all__ = ["Contents", "Progress", "read", "read_bytes", "read_outline"]

# The objects and references of a file of this size, which has about two million objects, are left in it.
LARGE_FILE_BYTES = 32 << 20

_NAME = HEADER[:-1]  # the header up to its version
_NOT_IN_OUTLINE = {*TABLES, "options", "counters", "spaces"}
_SITE_TABLES = {"symbols", "stacks", "sites"}
_OTHER_FORMATS = {
    b"JAVA PROFILE": "a Java heap dump, which VisualVM or Eclipse MAT opens",
    b'{"snapshot"': "a .heapsnapshot file, which Chrome DevTools opens",
    b"memray": "a memray capture",
    b"\x1f\x8b": "compressed with gzip: if it is a dump, unpack it first",
    b"\x7fELF": "a program or a core file",
}


def read(
    path: str | os.PathLike[str],
    progress: Progress | None = None,
    graph: bool = True,
    layouts: Mapping[str, Layout] | None = None,
) -> Contents:
    """Without `graph`, the tables of the object graph are passed over unread and unchecked.

    So are the large tables of a large file, given their `layouts` from an earlier reading of that very file.
    """
    name = os.fspath(path)
    with _opened(name) as file:
        if _is_recorder(file, name):
            return read_recorder(name)
        size = os.fstat(file.fileno()).st_size
        maps: dict[str, dict[str, Any]] = {}
        tables: dict[str, Table] = {}
        unread = set() if graph else GRAPH_TABLES
        if graph and size >= LARGE_FILE_BYTES and hasattr(os, "pread"):
            source, unread = OpenFile(file, name), set(layouts or ())
            for kind in LARGE_TABLES:
                tables[kind] = (
                    Table.from_layout(kind, layouts[kind], source) if layouts else Table(kind, file=source)
                )
        has_objects = False
        for record in records(file, name, _read_header(file, name), unread):
            if "end" in maps:
                raise damaged(name, record.start, "a record follows the end record")
            if record.kind in unread:
                has_objects |= record.kind == "objects" and not graph
            else:
                _store(name, record, maps, tables)
            if graph and record.kind == "end":
                _check_row_counts(name, record, tables)
            if progress and size:
                progress("Reading", min(record.stop / size, 1.0))
    contents = Contents(name, "end" in maps, maps, tables)
    contents.has_graph |= has_objects
    return contents


def read_bytes(data: bytes, name: str) -> Contents:
    """Records that were never in a file, and so have no end."""
    file = BytesIO(data)
    maps: dict[str, dict[str, Any]] = {}
    tables: dict[str, Table] = {}
    for record in records(file, name, _read_header(file, name), ()):
        _store(name, record, maps, tables)
    return Contents(name, True, maps, tables)


def read_outline(path: str, *, sites: bool = False) -> Contents:
    """Only what a file says of its process and of that one's end, at a cost that does not grow with it.

    With `sites`, also its sites and their stacks.
    """
    with _opened(path) as file:
        if _is_recorder(file, path):
            return read_recorder(path, sites)
        maps: dict[str, dict[str, Any]] = {}
        tables: dict[str, Table] = {}
        skipped = _NOT_IN_OUTLINE - _SITE_TABLES if sites else _NOT_IN_OUTLINE
        for record in records(file, path, _read_header(file, path), skipped):
            if record.kind in (GRAPH_TABLES if sites else TABLES):
                break
            if record.kind not in skipped:
                _store(path, record, maps, tables)
        if end := last_record(file):
            _store(path, end, maps, tables)
    contents = Contents(path, "end" in maps, maps, tables)
    contents.has_graph = contents.record("end").get("objects", 0) > 0
    return contents


@contextmanager
def _opened(path: str) -> Iterator[BufferedReader]:
    try:
        with open(path, "rb") as file:
            yield file
    except FileNotFoundError:
        raise DumpError(f"{path} does not exist") from None
    except IsADirectoryError:
        raise DumpError(f"{path} is a folder, not a dump") from None
    except OSError as error:
        raise DumpError(f"{path} can't be read: {error.strerror or error}") from None


def _is_recorder(file: BufferedReader, path: str) -> bool:
    """By its first bytes, since it may have been renamed. Its name decides only if those are damaged."""
    start = file.peek(len(MAGIC))
    if start.startswith(MAGIC):
        if not file.seekable():
            raise DumpError(f"{path} is a recorder file, which can't be read from a pipe: save it first")
        return True
    return bool(start) and not start.startswith(_NAME) and path.endswith(RECORDER_SUFFIX)


def _read_header(file: BinaryIO, path: str) -> int:
    """Check the header, and return its length."""
    header = file.read(len(HEADER))
    if not header:
        raise DumpError(f"{path} is empty")
    if header == HEADER:
        return len(header)
    if HEADER.startswith(header):
        raise DumpError(f"{path} was cut inside its header, so it holds nothing")
    if header.startswith(_NAME):
        unpacker = msgpack.Unpacker()
        unpacker.feed(header[-1:] + file.read(8))
        version = next(unpacker, None) if header[-1] < 0x80 or 0xCC <= header[-1] <= 0xCF else None
        if version is None or version <= FORMAT_VERSION:
            raise damaged(path, len(_NAME), f"its {FORMAT_NAME} header has no version")
        raise DumpError(f"{path} has format version {version}, newer than this hprof can read: upgrade hprof")
    for magic, what in _OTHER_FORMATS.items():
        if header.startswith(magic):
            raise DumpError(f"{path} is not an hprof dump: it is {what}")
    raise DumpError(f"{path} is not an hprof dump or recorder file")


def _store(path: str, record: Record, maps: dict[str, dict[str, Any]], tables: dict[str, Table]) -> None:
    kind, fields = record.kind, record.fields
    try:
        if kind in TABLES or (not is_map_kind(kind) and fields.keys() == {"rows", "columns"}):
            if kind not in tables:
                tables[kind] = Table(kind)
            tables[kind].add_chunk(fields, Payload(record.payload, record.payload_start))
        else:
            check_map(kind, fields)
            maps.setdefault(kind, {}).update(fields)
    except ValueError as error:
        raise damaged(path, record.start, f"in a {kind[:40]!r} record, {error}") from None


def _check_row_counts(path: str, end: Record, tables: dict[str, Table]) -> None:
    for name in sorted(LARGE_TABLES):
        rows = tables[name].rows if name in tables else 0
        if (promised := end.fields.get(name, rows)) != rows:
            raise damaged(path, end.start, f"it should have {promised:,} {name}, but has {rows:,}")

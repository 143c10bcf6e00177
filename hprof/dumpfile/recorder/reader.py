"""Reads a recorder file. Any bytes give Contents or a DumpError."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import msgpack

from hprof.dumpfile.maps import check_map
from hprof.dumpfile.model import labels_in
from hprof.dumpfile.recorder import notes
from hprof.dumpfile.schema import TABLES, TEXT_COLUMNS
from hprof.errors import DumpError

if TYPE_CHECKING:
    from hprof.dumpfile.contents import Contents

MAGIC = b"hprof-recorder\0"
_VERSION = 1
_HEADER = struct.Struct("<16x10Q32x")
_COUNTER = struct.Struct("<56sQ")
_POINT = struct.Struct("<5Q")
_COLLECTION = struct.Struct("<4Q")
_ENTRY = struct.Struct("<II")
_STACK = struct.Struct("<6I")
_SITE = struct.Struct("<9Q")
_SITE_AND_PEAK = struct.Struct("<16Q")
_SITE_TIMES = struct.Struct("<Q120x3Q")
_WINDOW = struct.Struct("<II")
_PORTION = struct.Struct("<7Q")
_SYMBOL_KIND, _STACK_KIND, _SITE_KIND, _LABELS_KIND, _PORTION_KIND = 1, 2, 3, 4, 5

_FACTS_CAPACITY = 8192
_COUNTERS_START = _HEADER.size + 2 * _FACTS_CAPACITY
_TIMELINE_START = _COUNTERS_START + 126 * _COUNTER.size
_COLLECTIONS_START = _TIMELINE_START + 1024 * _POINT.size
_LOGS_START = _COLLECTIONS_START + 256 * _COLLECTION.size
_LATE_POINTS = 32  # at their closest, these span more than a second
_LARGEST_LOG = 1 << 26
_MOST_WINDOWS = 1 << 16
_TOO_LARGE = 1 << 63
_FILE_CLOCK_NS = 20_000_000  # files' times come from a clock that may lag by this much

_Row = tuple[Any, ...]


class _Header(NamedTuple):
    log_capacity: int
    log: int
    facts: int
    points: int
    time_ns: int
    is_closed: int
    interval: int
    stack_depth: int
    native: int
    tracking: int


def read_recorder(path: str, sites: bool = True) -> Contents:
    """The reason is "killed", unless the file's process still runs ("running") or let go of it ("exit")."""
    from hprof.dumpfile.contents import Contents

    return Contents(path, *_read(path, sites))


def recorder_facts(path: str) -> dict[str, Any]:
    return recorder_maps(path)["process"]


def recorder_maps(path: str) -> dict[str, dict[str, Any]]:
    """The map records alone. This does not import NumPy, so a profiled process may call it."""
    return _read(path, sites=False)[1]


def first_rss_bytes(path: str) -> int:
    """Where the timeline begins, at the cost of one small read. 0 if that is not known."""
    try:
        with open(path, "rb", buffering=0) as file:
            file.seek(_TIMELINE_START)
            return int(_POINT.unpack(file.read(_POINT.size))[1])
    except (OSError, struct.error):
        return 0


def copied_bytes(path: str) -> int:
    """What a forked child was last seen to have copied. 0 if that is not known."""
    try:
        with open(path, "rb", buffering=0) as file:
            return notes.sharing(file.read(_TIMELINE_START))[0].get("copied_bytes", 0)
    except OSError:
        return 0


def noted_sender(path: str, time_ns: int) -> int | None:
    """Who sent the signal that is noted in the file, if that is recent at this time."""
    try:
        with open(path, "rb", buffering=0) as file:
            return notes.ending(file.read(_TIMELINE_START), time_ns).get("sender")
    except OSError:
        return None


def _read(path: str, sites: bool) -> tuple[bool, dict[str, dict[str, Any]], dict[str, Any], bool]:
    try:
        with open(path, "rb", buffering=0) as file:
            is_running = _is_locked(file)
            header, start, log = _read_parts(file, path)
            windows = _read_windows(file, header, start) if sites else []
            status = os.fstat(file.fileno())
    except OSError as error:
        raise DumpError(f"{path} can't be read: {error.strerror or error}") from None
    try:
        maps, tables = _decode(header, start, log if sites else None)
    except (ValueError, struct.error, msgpack.UnpackException) as error:
        raise DumpError(f"{path} is a damaged recorder file: {error}") from None
    maps["process"]["reason"] = "exit" if header.is_closed else "running" if is_running else "killed"
    maps["end"] = notes.ending(start, maps["process"]["time_ns"], maps["process"]["reason"] == "killed")
    if windows:
        tables["private_pages"] = _columns("private_pages", windows)
    complete = len(start) == _LOGS_START and len(log) == header.log // 2
    return (
        complete,
        maps,
        tables,
        is_running is not None and _is_original(status, start, maps["process"]["time_ns"]),
    )


def _is_original(status: os.stat_result, start: bytes, last_beat_ns: int) -> bool:
    """A file that does not name its inode can still show that it was made before its last heartbeat."""
    if inode := notes.inode_at_first(start):
        return inode == status.st_ino
    return status.st_ctime_ns + _FILE_CLOCK_NS < last_beat_ns


def _is_locked(file: BinaryIO) -> bool | None:
    """None where there are no locks."""
    try:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (ImportError, OSError) as error:
        return isinstance(error, BlockingIOError) or None
    return False


def _read_parts(file: BinaryIO, path: str) -> tuple[_Header, bytes, bytes]:
    """A running process may switch logs meanwhile, and then writes over this one: so look again."""
    for _ in range(8):
        file.seek(0)
        start = file.read(_LOGS_START)
        header = _checked_header(start, path)
        file.seek(_LOGS_START + header.log % 2 * header.log_capacity)
        log = file.read(header.log // 2)
        file.seek(0)
        after = _checked_header(file.read(_HEADER.size), path)
        if after.log % 2 == header.log % 2 and after.facts == header.facts:
            break
    return header, start, log


def _read_windows(file: BinaryIO, header: _Header, start: bytes) -> list[_Row]:
    file.seek(_LOGS_START + 2 * header.log_capacity)
    rows = file.read(min(notes.sharing(start)[1], _MOST_WINDOWS) * _WINDOW.size)
    return [(window, pages) for pages, window in _whole(_WINDOW, rows)]


def _checked_header(start: bytes, path: str) -> _Header:
    if not start:
        raise DumpError(f"{path} is empty")
    if not MAGIC.startswith(start[: len(MAGIC)]):
        raise DumpError(f"{path} is not an hprof dump or recorder file")
    if len(start) < _HEADER.size:
        raise DumpError(f"{path} was cut inside its header, so it holds nothing")
    if (version := start[len(MAGIC)]) > _VERSION:
        raise DumpError(f"{path} has format version {version}, newer than this hprof can read: upgrade hprof")
    header = _Header(*_HEADER.unpack_from(start))
    fits = header.log // 2 <= header.log_capacity <= _LARGEST_LOG and header.facts // 2 <= _FACTS_CAPACITY
    if version < _VERSION or not fits or max(header) >= _TOO_LARGE:
        raise DumpError(f"{path} is a damaged recorder file: its header has impossible values")
    return header


def _decode(
    header: _Header, start: bytes, log: bytes | None
) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
    """Without a log, only an outline: no counters and no tables but the two ends of the timeline."""
    maps = _facts(header, start)
    maps["sampling"] = {
        "interval": header.interval,
        "stack_depth": header.stack_depth,
        "native": bool(header.native),
        "tracking": bool(header.tracking),
    }
    timeline = start[_TIMELINE_START:_COLLECTIONS_START][: header.points * _POINT.size]
    if log is None:
        first_late = max(len(timeline) // _POINT.size - _LATE_POINTS, 1)
        timeline = timeline[: _POINT.size] + timeline[first_late * _POINT.size :]
    points = _by_time(_POINT, timeline)
    process = maps.setdefault("process", {})
    process["time_ns"] = max(header.time_ns, points[-1][0] if points else 0)
    kind = start[_HEADER.size - 32 : _HEADER.size].partition(b"\0")[0]
    process["limit_kind"] = _text(kind) or None
    if points and len(start) >= _TIMELINE_START + header.points * _POINT.size:  # else the last is cut off
        _, rss, used, limit, _ = points[-1]
        process |= {"rss_bytes": rss, "used_bytes": used, "limit_bytes": limit or None}
    maps["sharing"] = notes.sharing(start)[0]
    maps["neighbours"] = notes.neighbours(start)
    maps["peak"] = notes.peak(start)
    if log is None:
        return maps, {"timeline": _columns("timeline", points)}
    maps["counters"] = {
        _text(name.partition(b"\0")[0]): value
        for name, value in _whole(_COUNTER, start[_COUNTERS_START:_TIMELINE_START])
        if name[0] and value < _TOO_LARGE
    }
    tables = _log_tables(log, is_cut=len(log) < header.log // 2)
    if peak_ns := _split_off_peak(tables):
        maps["peak"]["time_ns"] = peak_ns
    tables |= {"timeline": points, "collections": _by_time(_COLLECTION, start[_COLLECTIONS_START:])}
    return maps, {name: _columns(name, rows) for name, rows in tables.items()}


def _facts(header: _Header, start: bytes) -> dict[str, dict[str, Any]]:
    packed = start[_HEADER.size + header.facts % 2 * _FACTS_CAPACITY :][: header.facts // 2]
    if len(packed) < header.facts // 2:
        return {}
    facts = msgpack.unpackb(packed, unicode_errors="surrogatepass")
    if not isinstance(facts, dict):
        raise ValueError("it does not say what process it is of")
    maps = {kind: facts[kind] for kind in ("process", "heaps") if kind in facts}
    for kind, fields in maps.items():
        if not isinstance(fields, dict):
            raise ValueError(f"its {kind} record is no map")
        check_map(kind, fields)
    return maps


def _log_tables(log: bytes, is_cut: bool) -> dict[str, list[_Row]]:
    symbols: dict[int, str] = {}
    stacks: dict[int, _Row] = {}
    sites: list[_Row] = []
    times: list[_Row] = []
    labels: list[_Row] = []
    portions: list[_Row] = []
    position = 0
    while position + _ENTRY.size <= len(log):
        kind, size = _ENTRY.unpack_from(log, position)
        position += _ENTRY.size
        body = log[position : position + size]
        position += -(-size // 8) * 8
        if len(body) < size and is_cut:
            break
        if len(body) < size or kind == 0:
            raise ValueError("an entry of its log is not whole")
        if kind == _SYMBOL_KIND:
            symbols[int.from_bytes(body[:4], "little")] = _text(body[4:])
        elif kind == _STACK_KIND:
            row = _STACK.unpack_from(body)
            if row[1] >= row[0]:
                raise ValueError("a frame is its own caller")
            stacks[row[0]] = row
        elif kind == _SITE_KIND:
            sites.append((_SITE_AND_PEAK if size >= _SITE_AND_PEAK.size else _SITE).unpack_from(body))
            if size >= _SITE_TIMES.size:
                times.append(_SITE_TIMES.unpack_from(body))
        elif kind == _LABELS_KIND:
            labels += [(int.from_bytes(body[:4], "little"), *label) for label in labels_in(body[4:])]
        elif kind == _PORTION_KIND:
            portions.append(_PORTION.unpack_from(body))
    symbols.pop(0, None)
    whole: dict[int, _Row] = {0: ()}
    for number, row in sorted(stacks.items()):
        if row[1] in whole and all(symbol == 0 or symbol in symbols for symbol in row[2:4]):
            whole[number] = row
    if any(site[0] not in whole for site in sites):
        raise ValueError("a site has no stack")
    names = {"symbols": sorted(symbols.items()), "stacks": list(whole.values())[1:]}
    return {**names, "sites": sites, "site_times": times, "labels": labels, "site_labels": portions}


def _split_off_peak(tables: dict[str, list[_Row]]) -> int:
    """Make `peak_sites` of what follows each site's own figures. Returns the peak's time, or 0."""
    known = [row for row in tables["sites"] if len(row) > len(TABLES["sites"])]
    tables["sites"] = [row[: len(TABLES["sites"])] for row in tables["sites"]]
    number, time_ns = max((row[10:12] for row in known), default=(0, 0))
    tables["site_labels"] = [
        (*row[:5], row[5] if row[6] >= number else row[4]) for row in tables["site_labels"]
    ]
    if not known:
        return 0
    if time_ns >= _TOO_LARGE:
        raise ValueError("its peak has an impossible time")
    # A site that was last written before the peak has not changed since.
    rows = (row[:3] + row[12:] if row[10] == number else row[:6] + row[9:10] for row in known)
    tables["peak_sites"] = [row for row in rows if row[3]]
    return int(time_ns)


def _whole(layout: struct.Struct, data: bytes) -> Iterator[_Row]:
    return layout.iter_unpack(data[: len(data) - len(data) % layout.size])


def _by_time(layout: struct.Struct, data: bytes) -> list[_Row]:
    """A rewrite that was under way leaves some rows twice, and out of order."""
    return sorted({row[0]: row for row in _whole(layout, data) if row[0]}.values())


def _columns(table: str, rows: Iterable[_Row]) -> dict[str, _Row]:
    columns = dict(zip(TABLES[table], zip(*rows, strict=True), strict=False))
    if any(
        (table, name) not in TEXT_COLUMNS and max(values) >= _TOO_LARGE for name, values in columns.items()
    ):
        raise ValueError(f"its {table} have impossible values")
    return columns


def _text(utf8: bytes) -> str:
    try:
        return utf8.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return utf8.decode(errors="replace")

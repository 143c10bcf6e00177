"""Writes a recorder file by hand, as docs/internals/recorder-format.md has it."""

import struct

import msgpack

_CAPACITY = 4096
_FACTS, _FILE_NOTE, _TIMELINE, _LOGS = 128, 24448, 24576, 73728


def write_recorder(path, facts, points, sites, *, closed=False, is_copy=False):
    """`points` are rows of the timeline. `sites` has the live bytes of each (function, file, line)."""
    log = b""
    for number, ((function, file, line), live) in enumerate(sites.items(), 1):
        log += _entry(1, struct.pack("<I", 2 * number) + function.encode())
        log += _entry(1, struct.pack("<I", 2 * number + 1) + file.encode())
        log += _entry(2, struct.pack("<6I", number, 0, 2 * number, 2 * number + 1, line, 0))
        log += _entry(3, struct.pack("<9Q", number, 0, 0, live, 0, live >> 20, live, live, live >> 20))
    packed = msgpack.packb({"process": facts})
    words = (_CAPACITY, 2 * len(log), 2 * len(packed), len(points), points[-1][0], closed, 1 << 19, 64, 1, 0)
    path.touch()
    parts = {
        0: b"hprof-recorder\0\1" + struct.pack("<10Q", *words) + (facts["limit_kind"] or "").encode(),
        _FACTS: packed,
        _FILE_NOTE: struct.pack("<8xQ", path.stat().st_ino + is_copy),
        _TIMELINE: b"".join(struct.pack("<5Q", *point) for point in points),
        _LOGS: log,
    }
    data = bytearray(_LOGS + 2 * _CAPACITY)
    for start, part in parts.items():
        data[start : start + len(part)] = part
    path.write_bytes(data)


def _entry(kind, body):
    return struct.pack("<II", kind, len(body)) + body + bytes(-len(body) % 8)

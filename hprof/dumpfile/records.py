"""Splits a dump into checked records, and tells a cut file from a damaged one."""

import struct
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import msgpack

from hprof.dumpfile.schema import MAX_KIND_LENGTH, MAX_PAYLOAD
from hprof.dumpfile.write import encode_record
from hprof.errors import DumpError

_ARRAY_OF_3, _BIN32, _UINT32 = 0x93, 0xC6, 0xCE
_LENGTH_BYTES = {0xD9: 1, 0xDA: 2, 0xDB: 4}  # msgpack's str8, str16 and str32
_END_MARK = encode_record("end", {})[:6]  # the array, the kind and the payload's tag
_MAX_END_RECORD = 4096


class Record(NamedTuple):
    kind: str
    fields: dict[str, Any]
    start: int
    stop: int


class _CutError(Exception):
    """The file ends inside a record."""


def damaged(path: str, offset: int, cause: str) -> DumpError:
    return DumpError(f"{path} is damaged at byte {offset:,}: {cause}")


def records(file: BinaryIO, path: str, offset: int) -> Iterator[Record]:
    """Each whole record from the file's position, which is `offset`, to its end or to where it was cut."""
    while True:
        raw = bytearray()
        try:
            kind, payload = _read_record(file, raw)
            fields = _unpack(kind, payload)
        except _CutError:
            if _closes_a_dump(raw):
                raise damaged(path, offset, "a record's length runs past the end of the file") from None
            return
        except ValueError as error:
            if not any(raw) and _only_zeros_follow(file):
                return  # a file system that lost power can leave zeros in place of the last writes
            raise damaged(path, offset, str(error)) from None
        yield Record(kind, fields, offset, offset + len(raw))
        offset += len(raw)


def _read_record(file: BinaryIO, raw: bytearray) -> tuple[str, bytes]:
    """Read one record, keeping every byte read in `raw`."""

    def take(count: int) -> bytes:
        data = file.read(count)
        raw.extend(data)
        if len(data) < count:
            raise _CutError
        return data

    if take(1)[0] != _ARRAY_OF_3:
        raise ValueError("no record starts here")
    tag = take(1)[0]
    if tag & 0xE0 == 0xA0:
        length = tag & 0x1F
    elif tag not in _LENGTH_BYTES or (length := int.from_bytes(take(_LENGTH_BYTES[tag]))) > MAX_KIND_LENGTH:
        raise ValueError("a record has no kind")
    kind = take(length).decode("utf-8", "replace")
    tag, size = struct.unpack(">BI", take(5))
    if tag != _BIN32 or size > MAX_PAYLOAD:
        raise ValueError("a record's length is wrong")
    payload = take(size)
    checksum = zlib.crc32(raw)
    if take(5) != struct.pack(">BI", _UINT32, checksum):
        raise ValueError(f"the checksum of a {kind[:40]!r} record is wrong")
    return kind, payload


def _unpack(kind: str, payload: bytes) -> dict[str, Any]:
    try:
        # msgpack allocates an array from its declared length, so nested arrays that all declare
        # a great length would take gigabytes. Skipping allocates nothing, and proves the lengths.
        skipper = msgpack.Unpacker(max_buffer_size=MAX_PAYLOAD, read_size=max(len(payload), 1))
        skipper.feed(payload)
        skipper.skip()
        fields = msgpack.unpackb(payload, unicode_errors="surrogatepass")
    except (ValueError, TypeError, RecursionError, msgpack.UnpackException):
        fields = None
    if not isinstance(fields, dict):
        raise ValueError(f"a {kind[:40]!r} record does not hold a msgpack map")
    return fields


def _closes_a_dump(tail: bytearray) -> bool:
    """Whether these last bytes of a file finish with a sound end record: then it was not cut."""
    start = tail.rfind(_END_MARK, -_MAX_END_RECORD)
    if start < 0:
        return False
    size = len(tail) - start - len(_END_MARK) - 4 - 5
    body = tail[start : start + len(_END_MARK)] + struct.pack(">i", size) + tail[start + len(_END_MARK) + 4 : -5]
    return size > 0 and tail[-5:] == struct.pack(">BI", _UINT32, zlib.crc32(body))


def _only_zeros_follow(file: BinaryIO) -> bool:
    return all(block.count(0) == len(block) for block in iter(lambda: file.read(1 << 20), b""))

"""Splits a dump into checked records, and tells a cut file from a damaged one."""

import os
import struct
import zlib
from collections.abc import Container, Iterator
from typing import Any, BinaryIO, NamedTuple

import msgpack

from hprof.dumpfile.schema import MAX_KIND_LENGTH, MAX_PAYLOAD
from hprof.dumpfile.write import encode_record
from hprof.errors import DumpError

_ARRAY_OF_3, _FIXSTR, _BIN32, _UINT32 = 0x93, 0xA0, 0xC6, 0xCE
_CHECKSUM_SIZE = 5
_LENGTH_BYTES = {0xD9: 1, 0xDA: 2, 0xDB: 4}  # msgpack's str8, str16 and str32
_END_MARK = encode_record("end", {})[:6]  # the array, the kind and the payload's tag
_MAX_END_RECORD = 4096


class Record(NamedTuple):
    kind: str
    fields: dict[str, Any]
    start: int
    stop: int
    payload: bytes

    @property
    def payload_start(self) -> int:
        return self.stop - _CHECKSUM_SIZE - len(self.payload)


class _CutError(Exception):
    """The file ends inside a record."""


def damaged(path: str, offset: int, cause: str) -> DumpError:
    return DumpError(f"{path} is damaged at byte {offset:,}: {cause}")


def records(file: BinaryIO, path: str, offset: int, skip: Container[str] = ()) -> Iterator[Record]:
    """Each whole record from the file's position, which is `offset`, to its end or to where it was cut.

    Records of the kinds in `skip` come unchecked and without fields.
    """
    while True:
        raw = bytearray()
        try:
            kind, size = _read_head(file, raw)
            stop = offset + len(raw) + size + _CHECKSUM_SIZE
            if kind in skip:
                file.seek(size + _CHECKSUM_SIZE, os.SEEK_CUR)
                payload, fields = b"", {}
            else:
                payload = _read_payload(file, raw, kind, size)
                fields = _unpack(kind, payload)
        except _CutError:
            if _closes_a_dump(raw):
                raise damaged(path, offset, "a record's length runs past the end of the file") from None
            return
        except ValueError as error:
            if _ends_in_zeros(raw, file):
                return
            raise damaged(path, offset, str(error)) from None
        yield Record(kind, fields, offset, stop, payload)
        offset = stop


def last_record(file: BinaryIO) -> Record | None:
    """The `end` record, found from the back of the file. None if the file does not finish with one."""
    offset = file.seek(max(file.seek(0, os.SEEK_END) - _MAX_END_RECORD, 0))
    if (start := file.read().rfind(_END_MARK)) < 0:
        return None
    try:
        return next(records(file, "", file.seek(offset + start)), None)
    except DumpError:
        return None


def _take(file: BinaryIO, raw: bytearray, count: int) -> bytes:
    """Read exactly `count` bytes of a record, and keep them in `raw`."""
    data = file.read(count)
    raw += data
    if len(data) < count:
        raise _CutError
    return data


def _read_head(file: BinaryIO, raw: bytearray) -> tuple[str, int]:
    """A record's kind and the size of its payload."""
    if _take(file, raw, 1)[0] != _ARRAY_OF_3:
        raise ValueError("no record starts here")
    tag = _take(file, raw, 1)[0]
    length = tag - _FIXSTR if _FIXSTR <= tag < _FIXSTR + 32 else None
    if tag in _LENGTH_BYTES:
        length = int.from_bytes(_take(file, raw, _LENGTH_BYTES[tag]))
    if length is None or length > MAX_KIND_LENGTH:
        raise ValueError("a record has no kind")
    kind = _take(file, raw, length).decode("utf-8", "replace")
    tag, size = struct.unpack(">BI", _take(file, raw, 5))
    if tag != _BIN32 or size > MAX_PAYLOAD:
        raise ValueError("a record's length is wrong")
    return kind, size


def _read_payload(file: BinaryIO, raw: bytearray, kind: str, size: int) -> bytes:
    payload = _take(file, raw, size)
    checksum = _checksum(raw)
    if _take(file, raw, _CHECKSUM_SIZE) != checksum:
        raise ValueError(f"the checksum of a {kind[:40]!r} record is wrong")
    return payload


def _checksum(body: bytearray) -> bytes:
    return struct.pack(">BI", _UINT32, zlib.crc32(body))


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
    body = tail[start:-_CHECKSUM_SIZE]
    size = len(body) - len(_END_MARK) - 4
    body[len(_END_MARK) : len(_END_MARK) + 4] = struct.pack(">i", size)  # in case this is the wrong length
    return size > 0 and tail[-_CHECKSUM_SIZE:] == _checksum(body)


def _ends_in_zeros(raw: bytearray, file: BinaryIO) -> bool:
    """A file system that lost power can leave zeros in place of the last writes, from within a record on."""
    zeros = len(raw) - len(raw.rstrip(b"\0"))
    while zeros and (block := file.read(1 << 20)):
        if block.count(0) < len(block):
            return False
        zeros += len(block)
    return zeros >= min(len(raw), _CHECKSUM_SIZE)

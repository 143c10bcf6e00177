"""Encodes records in Python. The profiled process imports this, so it does without NumPy."""

import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgpack

from hprof.dumpfile.schema import FORMAT_NAME, FORMAT_VERSION, MAX_PAYLOAD, MAX_TEXT
from hprof.errors import DumpError

HEADER: bytes = msgpack.packb([FORMAT_NAME, FORMAT_VERSION])

_CHUNK_ROWS = 512  # with MAX_TEXT, keeps a chunk well inside MAX_PAYLOAD


def encode_record(kind: str, fields: Mapping[str, object]) -> bytes:
    payload = msgpack.packb(dict(fields), unicode_errors="surrogatepass")
    if len(payload) > MAX_PAYLOAD:
        raise DumpError(f"the {kind} record takes {len(payload):,} bytes, and the limit is {MAX_PAYLOAD:,}")
    body: bytes = b"\x93" + msgpack.packb(kind) + struct.pack(">BI", 0xC6, len(payload)) + payload
    return body + struct.pack(">BI", 0xCE, zlib.crc32(body))


def encode_table(name: str, columns: Mapping[str, Sequence[int] | Sequence[str]]) -> bytes:
    """Encode equally long columns, of text or of numbers from 0 to 2**64 - 1, as chunks of one table."""
    return b"".join(encode_chunks(name, columns))


def encode_chunks(name: str, columns: Mapping[str, Sequence[int] | Sequence[str]]) -> Iterator[bytes]:
    """As `encode_table`, a record at a time."""
    lengths = {len(values) for values in columns.values()}
    if len(lengths) > 1:
        raise ValueError(f"the columns of {name} differ in length")
    rows = max(lengths, default=0)
    for start in range(0, rows, _CHUNK_ROWS):
        stop = min(start + _CHUNK_ROWS, rows)
        chunk = {column: _encode_column(values[start:stop]) for column, values in columns.items()}
        yield encode_record(name, {"rows": stop - start, "columns": chunk})


def _encode_column(values: Sequence[Any]) -> tuple[str, bytearray]:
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


def _put_varint(data: bytearray, value: int) -> None:
    if not 0 <= value < 1 << 64:
        raise ValueError(f"{value} does not fit in a column of unsigned 64-bit numbers")
    while value >= 0x80:
        data.append(value & 0x7F | 0x80)
        value >>= 7
    data.append(value)

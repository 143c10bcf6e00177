"""Encodes records in Python. The profiled process imports this, so it does without NumPy."""

import struct
import zlib
from collections.abc import Mapping

import msgpack

from hprof.dumpfile.schema import FORMAT_NAME, FORMAT_VERSION, MAX_PAYLOAD
from hprof.errors import DumpError

HEADER: bytes = msgpack.packb([FORMAT_NAME, FORMAT_VERSION])


def encode_record(kind: str, fields: Mapping[str, object]) -> bytes:
    payload = msgpack.packb(dict(fields), unicode_errors="surrogatepass")
    if len(payload) > MAX_PAYLOAD:
        raise DumpError(f"the {kind} record takes {len(payload):,} bytes, and the limit is {MAX_PAYLOAD:,}")
    body: bytes = b"\x93" + msgpack.packb(kind) + struct.pack(">BI", 0xC6, len(payload)) + payload
    return body + struct.pack(">BI", 0xCE, zlib.crc32(body))

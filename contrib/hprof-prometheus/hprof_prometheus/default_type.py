"""Says in a pprof profile which of its values a viewer shows first."""

import gzip
import io

_STRING_TABLE, _DEFAULT_SAMPLE_TYPE, _HAS_LENGTH = 6, 14, 2  # of profile.proto, and of protobuf's wire format


def with_default_type(profile: bytes, name: bytes) -> bytes:
    """A field may follow all others. The types' names are among the first strings, so a byte will do."""
    data = gzip.decompress(profile)
    fields, strings = io.BytesIO(data), 0
    while key := _varint(fields):
        value = _varint(fields)
        body = fields.read(value) if key & 7 == _HAS_LENGTH else None
        if key >> 3 == _STRING_TABLE:
            if body == name and strings < 0x80:
                return gzip.compress(data + bytes([_DEFAULT_SAMPLE_TYPE << 3, strings]), 1)
            strings += 1
    return profile


def _varint(stream: io.BytesIO) -> int:
    """0 at the end."""
    value = shift = 0
    while (byte := int.from_bytes(stream.read(1))) >= 0x80:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
    return value | byte << shift

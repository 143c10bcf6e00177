"""pprof's gzipped protobuf. The numbers in `_number(1, ...)` are the fields of its profile.proto."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import BinaryIO

import hprof

from . import needs
from .call_tree import NO_STACK

_MAX_VALUE = 2**63 - 1
_HEAP_TYPES = (
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
)


def write(dump: hprof.Dump, stream: BinaryIO) -> None:
    sampling, process = dump.record("sampling"), dump.record("process")
    if not (counts := needs.stack_counts(dump)):
        write_sites(needs.sites(dump), stream, sampling.get("interval", 0), process)
        return
    with gzip.GzipFile("", "wb", 6, stream, mtime=0) as file:
        profile, period = _Profile(file), sampling.get("stack_interval_ns", 0)
        wall = ("wall", "nanoseconds")
        profile.describe([("samples", "count"), wall], wall, period, process)
        for stack, count in counts.items():
            profile.add(stack, (count, count * period), {})


def write_sites(
    sites: Iterable[hprof.Site], stream: BinaryIO, interval: int, process: Mapping[str, int | str]
) -> None:
    with gzip.GzipFile("", "wb", 6, stream, mtime=0) as file:
        profile = _Profile(file)
        profile.describe(_HEAP_TYPES, ("space", "bytes"), interval, process)
        for site in sites:
            for values, tags in _samples_of(site):
                profile.add(site.stack, values, tags)


def _samples_of(site: hprof.Site) -> Iterator[tuple[tuple[int, ...], dict[str, str]]]:
    """Only live bytes have labels. The totals go with the live bytes that have none."""
    tags = {"kind": "native" if site.native else "object", "heap": site.heap}
    whole = sum(amount for _, amount in site.labels)
    count_left, bytes_left = site.live_count, site.live_bytes
    for labels, amount in site.labels:
        if labels and amount:
            count, live = count_left * amount // whole, bytes_left * amount // whole
            whole, count_left, bytes_left = whole - amount, count_left - count, bytes_left - live
            yield (
                (0, 0, count, live),
                tags | {f"label.{key}" if key in tags else key: value for key, value in labels},
            )
    yield (site.allocated_count, site.allocated_bytes, count_left, bytes_left), tags


class _Profile:
    """Fields may come in any order, so each string, function and location is written when first used."""

    def __init__(self, file: gzip.GzipFile) -> None:
        self._write = file.write
        self._strings: dict[str, int] = {}
        self._functions: dict[tuple[str, str], int] = {}
        self._locations: dict[hprof.Frame, bytes] = {}
        self._string("")

    def describe(
        self,
        types: Iterable[tuple[str, str]],
        period_type: tuple[str, str],
        period: int,
        process: Mapping[str, int | str],
    ) -> None:
        for value_type in types:  # the last is shown by default
            self._write(_message(1, self._pair(*value_type)))
        start, end = int(process.get("start_ns", 0)), int(process.get("time_ns", 0))
        self._write(_message(11, self._pair(*period_type)) + _number(12, period))
        self._write(_number(9, end) + _number(10, max(end - start, 0) if start else 0))
        # One mapping that claims to have names, files and lines keeps pprof from looking for a binary.
        program = self._string(str(process.get("program", "python")))
        self._write(_message(3, _number(1, 1), _number(5, program), *(_number(has, 1) for has in (7, 8, 9))))

    def add(self, stack: needs.Stack, values: Iterable[int], labels: Mapping[str, str]) -> None:
        locations = _message(1, *map(self._location, stack or NO_STACK))
        tags = [_message(3, self._pair(*label)) for label in labels.items()]
        self._write(_message(2, locations, _message(2, *map(_varint, values)), *tags))

    def _pair(self, first: str, second: str) -> bytes:
        return _number(1, self._string(first)) + _number(2, self._string(second))

    def _string(self, text: str) -> int:
        if text not in self._strings:
            self._strings[text] = len(self._strings)
            self._write(_message(6, text.encode("utf-8", "backslashreplace")))
        return self._strings[text]

    def _function(self, name: str, file: str) -> int:
        if (name, file) not in self._functions:
            number = self._functions[name, file] = len(self._functions) + 1
            # With a system_name too, pprof would take "<module>" for a C++ template and drop it.
            fields = _number(1, number), _number(2, self._string(name)), _number(4, self._string(file))
            self._write(_message(5, *fields))
        return self._functions[name, file]

    def _location(self, frame: hprof.Frame) -> bytes:
        if frame not in self._locations:
            number = len(self._locations) + 1
            line = _message(4, _number(1, self._function(frame.function, frame.file)), _number(2, frame.line))
            self._write(_message(4, _number(1, number), _number(2, 1), _number(3, _address(frame)), line))
            self._locations[frame] = _varint(number)
        return self._locations[frame]


def _address(frame: hprof.Frame) -> int:
    """Grafana Alloy tells stacks apart by their addresses alone, and matches them between profiles."""
    name, file = (text.encode("utf-8", "backslashreplace") for text in frame[:2])
    return zlib.crc32(file) >> 2 << 32 | zlib.crc32(b"%s:%d" % (name, frame.line))


def _varint(value: int) -> bytes:
    value = min(value, _MAX_VALUE)
    data = bytearray()
    while value >= 0x80:
        data.append(value & 0x7F | 0x80)
        value >>= 7
    data.append(value)
    return bytes(data)


def _number(field: int, value: int) -> bytes:
    return _varint(field << 3) + _varint(value)


def _message(field: int, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return _varint(field << 3 | 2) + _varint(len(body)) + body

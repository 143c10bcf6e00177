"""Trace events: memory over time, collections, and the spaces tree.

Perfetto passes over memory-infra dumps without a word, so each space is a counter too.
"""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, BinaryIO

import hprof

from . import needs
from .json_rows import items, write_array

_Event = dict[str, Any]

_COUNTERS = {"rss_bytes": "rss", "used_bytes": "used", "limit_bytes": "limit", "live_bytes": "live"}
# Each figure of a space, with memory-infra's name and unit for it.
_ATTRIBUTES = {
    "resident_bytes": ("size", "bytes"),
    "size_bytes": ("virtual_size", "bytes"),
    "used_bytes": ("allocated_objects_size", "bytes"),
    "available_bytes": ("free_size", "bytes"),
    "objects": ("object_count", "objects"),
}


def write(dump: hprof.Dump, stream: BinaryIO) -> None:
    process, timeline, tree = dump.record("process"), dump.table("timeline"), dump.spaces()
    if not (len(timeline["time_ns"]) or tree):
        raise needs.missing(
            dump, "memory timeline or spaces", "set sampling.enabled = true, with the spaces plugin enabled"
        )
    pid = process.get("pid", 0)
    events = chain(
        [{"ph": "M", "name": "process_name", "args": {"name": process.get("program", "python")}}],
        _counters(timeline),
        _collections(dump.table("collections")),
        _spaces(tree, process.get("time_ns", 0) // 1000) if tree else (),
    )
    stream.write(b'{"displayTimeUnit":"ms"')
    write_array(stream, "traceEvents", items({"cat": "hprof", "pid": pid, "tid": pid} | e for e in events))
    stream.write(b"}\n")


def _counters(timeline: Mapping[str, Any]) -> Iterator[_Event]:
    known = {name: timeline[column] for column, name in _COUNTERS.items() if timeline[column].any()}
    for row, time_ns in enumerate(timeline["time_ns"]):
        values = {name: int(column[row]) for name, column in known.items()}
        yield {"ph": "C", "name": "memory", "ts": int(time_ns) // 1000, "args": values}


def _collections(table: Mapping[str, Any]) -> Iterator[_Event]:
    columns = (table[name].tolist() for name in ("time_ns", "generation", "collected", "duration_ns"))
    for time_ns, generation, collected, duration_ns in zip(*columns, strict=True):
        yield {
            "ph": "X",
            "name": f"GC generation {generation}",
            "ts": time_ns // 1000,
            "dur": duration_ns // 1000,
            "args": {"collected": collected},
        }


def _spaces(tree: Mapping[str, Any], time_us: int) -> Iterator[_Event]:
    allocators = {}
    for number, (path, space) in enumerate(_below(tree, ""), 1):
        yield {"ph": "C", "name": "spaces", "ts": time_us, "args": {path: space["resident_bytes"]}}
        attributes = {name: _attribute(**stated) for name, stated in space["attributes"].items()}
        for key, (name, unit) in _ATTRIBUTES.items():
            if space[key] is not None:
                attributes[name] = _attribute(space[key], unit)
        allocators[path] = {"guid": f"{number:x}", "attrs": attributes}
    totals = {"resident_set_bytes": f"{tree['resident_bytes']:x}"}
    yield {
        "ph": "v",
        "name": "explicitly_triggered",
        "cat": "disabled-by-default-memory-infra",
        "ts": time_us,
        "id": "0x1",
        "args": {
            "dumps": {"level_of_detail": "detailed", "process_totals": totals, "allocators": allocators}
        },
    }


def _below(space: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for child in space["children"]:
        path = prefix + child["name"].replace("/", "\N{DIVISION SLASH}")  # a slash would start a level
        yield path, child
        yield from _below(child, f"{path}/")


def _attribute(value: object, unit: str) -> dict[str, str]:
    """A number is in hexadecimal, and has one of two units. Anything else can only be text."""
    if isinstance(value, int) and value >= 0 and unit in ("bytes", "objects"):
        return {"type": "scalar", "units": unit, "value": f"{value:x}"}
    return {"type": "string", "units": "", "value": f"{value} {unit}".rstrip()}

"""What hooks receive. `id` names an allocation, `seq` orders events, and times are Unix nanoseconds."""

from typing import NamedTuple

from hprof.dumpfile.model import Frame, Labelled, Labels, Sample, Site

__all__ = [
    "AllocationEvent",
    "CodeEvent",
    "DumpEvent",
    "Frame",
    "GCEvent",
    "LeakEvent",
    "MoveEvent",
    "OOMEvent",
    "Sample",
    "Site",
    "SliceEvent",
]


class _AllocationEvent(NamedTuple):
    id: int
    seq: int
    heap: str
    address: int
    size: int
    weight: float
    stack: tuple[Frame, ...]
    thread_id: int
    interpreter_id: int
    time_ns: int
    native: bool


class AllocationEvent(Labelled, _AllocationEvent):
    """A block was allocated or freed. `stack` is where it was allocated, innermost frame first."""

    labels: Labels


class MoveEvent(NamedTuple):
    """A realloc, or an embedder's collector, moved a block. It keeps its id."""

    id: int
    seq: int
    heap: str
    old_address: int
    address: int
    size: int


class SliceEvent(NamedTuple):
    """What is still alive of the blocks that were allocated in one time slice. Slices are numbered from 0.

    Their ids are at most `last_id`, and above those of all earlier slices.
    """

    number: int
    start_ns: int
    end_ns: int
    last_id: int
    live_count: int
    live_bytes: int


class GCEvent(NamedTuple):
    """A collection began or ended. `collected` and `duration_ns` are 0 in the prologue."""

    generation: int
    collected: int = 0
    duration_ns: int = 0
    seq: int = 0
    time_ns: int = 0
    heap: str = "python"


class OOMEvent(NamedTuple):
    """Memory ran out, or nearly. `dump_path` is None when no file could be written."""

    reason: str
    dump_path: str | None
    used_bytes: int
    limit_bytes: int | None


class LeakEvent(NamedTuple):
    """A line's memory keeps growing. `stack` is one that allocated it, and most of it carries the `labels`.

    `seconds_to_limit` is None if no limit is known, and `dump_path` if no dump could be written.
    """

    bytes_per_second: float
    seconds_to_limit: float | None
    stack: tuple[Frame, ...]
    labels: dict[str, str]
    dump_path: str | None


class DumpEvent(NamedTuple):
    """A snapshot's `status`: "complete", "failed", "running" or "cancelled". A stream has no `path`."""

    reason: str
    status: str
    path: str | None
    size_bytes: int
    error: str | None = None


class CodeEvent(NamedTuple):
    """Code was "created", "moved" or "deleted", or a shared "library" was loaded at `address`."""

    kind: str
    seq: int
    name: str
    file: str
    line: int
    address: int
    size: int
    old_address: int = 0

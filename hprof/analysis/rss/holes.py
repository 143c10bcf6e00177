"""The resident memory that glibc's malloc and Python's allocator hold free, and what lies next to it."""

from collections import defaultdict
from typing import Any, NamedTuple

from hprof.analysis.allocations.untouched import is_count
from hprof.analysis.rss.spaces import free_bytes, measured
from hprof.dumpfile.contents import Contents


class Pin(NamedTuple):
    """What is in use from `start` to `end` keeps so many free bytes from going back to the system."""

    start: int
    end: int
    bytes: int


class Holes(NamedTuple):
    """An older dump has only the `bytes`."""

    bytes: int
    pins: list[Pin]


class MallocHoles(NamedTuple):
    all: Holes
    by_arena: list[int]
    trimmable_bytes: int  # what malloc_trim gives back
    top_bytes: int  # above the last block of each heap


def malloc_holes(contents: Contents) -> MallocHoles:
    record = contents.record("spaces")
    by_arena: dict[int, int] = defaultdict(int)
    trimmable = tops = 0
    for arena, holes, whole_pages, top in _rows(record, "malloc_heaps", 4):
        by_arena[arena] += holes + top
        trimmable += whole_pages + top * (arena == 0)  # it leaves the top of a thread's heap alone
        tops += top
    return MallocHoles(_holes(record, "malloc", "malloc_pins"), list(by_arena.values()), trimmable, tops)


def pymalloc_holes(contents: Contents) -> tuple[Holes, int]:
    """With the number of arenas that are more free than used. The pins are those arenas."""
    record = contents.record("spaces")
    arenas = record.get("sparse_arenas", 0)
    return _holes(record, "python", "pymalloc_pins"), arenas if is_count(arenas) else 0


def mimalloc_spare_bytes(contents: Contents) -> int | None:
    """The free memory of Python's mimalloc that no block keeps there. None unless Python is free-threaded."""
    python = measured(contents.record("spaces")).get("children", {}).get("python", {})
    spare = python.get("children", {}).get("mimalloc's spare memory")
    return free_bytes(spare) if spare else None


def _holes(record: dict[str, Any], space: str, key: str) -> Holes:
    node = measured(record).get("children", {}).get(space)
    return Holes(free_bytes(node) if node else 0, sorted(map(Pin._make, _rows(record, key, 3))))


def _rows(record: dict[str, Any], key: str, width: int) -> list[list[int]]:
    rows = record.get(key)
    lists = (row for row in (rows if isinstance(rows, list) else ()) if isinstance(row, list))
    return [row for row in lists if len(row) == width and all(map(is_count, row))]

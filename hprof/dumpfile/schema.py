"""The names, numbers and limits of docs/internals/dump-format.md."""

from typing import Final

FORMAT_NAME: Final = "hprof-dump"
FORMAT_VERSION: Final = 1

MAX_PAYLOAD: Final = 16 * 1024 * 1024
MAX_KIND_LENGTH: Final = 255
MAX_ROWS: Final = 2**31 - 16
MAX_COLUMNS: Final = 64
MAX_TEXT: Final = 1024  # characters
MAX_STACK_DEPTH: Final = 1024
MAX_FRAMES: Final = 2**24  # in all the stacks that a file uses

WINDOW_PAGES: Final = 32  # in a row of `private_pages`

SAMPLE_KINDS: Final = ("object", "native", "stack")
THREAD_STATES: Final = ("python", "native", "gc", "waiting")


class StackFlag:
    NATIVE: Final = 1
    TRUNCATED: Final = 2


class ObjectFlag:
    TRACKED: Final = 1
    IMMORTAL: Final = 2
    SAMPLED_ONLY: Final = 4
    CRASHED: Final = 8
    FROZEN: Final = 16
    SYNTHETIC: Final = 32
    OWN: Final = 64


class EdgeKind:
    INTERNAL: Final = 0
    ATTRIBUTE: Final = 1
    SLOT: Final = 2
    GLOBAL: Final = 3
    LOCAL: Final = 4
    CELL: Final = 5
    ITEM: Final = 6
    KEY: Final = 7
    VALUE: Final = 8
    MEMBER: Final = 9
    TYPE: Final = 10
    WEAK: Final = 11

    MASK: Final = 15
    UNSEEN: Final = 16
    BORROWED: Final = 32
    FOUND: Final = 64  # in no file: the analysis took the edge from the table `hidden`
    SHORTCUT: Final = SLOT | BORROWED  # from a DataFrame or a Series, past its inner parts


class PointerFlag:
    HAS_LENGTH: Final = 1
    NUMBER: Final = 2
    INDIRECT: Final = 4
    GLOBAL: Final = 8
    OBJECT: Final = 16


class RootKind:
    MODULE: Final = 0
    THREAD: Final = 1
    INTERPRETER: Final = 2
    EMBEDDER: Final = 3


# Each table's columns. An address may use all 64 bits; any other number is below 2**63.
TABLES: Final = {
    "symbols": ("id", "text"),
    "stacks": ("id", "parent", "function", "file", "line", "flags"),
    "sites": (
        *("stack", "native", "heap", "live_bytes", "live_error", "live_count"),
        *("peak_bytes", "allocated_bytes", "allocated_count"),
    ),
    "peak_sites": ("stack", "native", "heap", "live_bytes", "live_error", "live_count", "newest_ns"),
    "site_times": ("stack", "first_ns", "peak_ns", "longest_life_ns"),
    "labels": ("id", "key", "value"),
    "site_labels": ("stack", "native", "heap", "labels", "live_bytes", "at_peak_bytes"),
    "samples": (
        *("kind", "time_ns", "thread_id", "interpreter_id", "state", "stack"),
        *("id", "heap", "address", "size", "interval", "labels"),
    ),
    "threads": ("thread_id", "interpreter_id", "name", "state", "stack"),
    "timeline": ("time_ns", "rss_bytes", "used_bytes", "limit_bytes", "live_bytes"),
    "work": ("time_ns", "cpu_ns", "waits", "last_id"),
    "collections": ("time_ns", "generation", "collected", "duration_ns"),
    "private_pages": ("window", "pages"),
    "slices": ("time_ns", "last_id"),
    "names": ("id", "text"),
    "types": ("id", "name", "module", "address"),
    "objects": ("address", "type", "size", "length", "refcount", "flags", "name", "edges"),
    "edges": ("target", "kind", "name"),
    "hidden": ("object", "target", "place", "route", "depth", "doubt", "library"),
    "roots": ("address", "kind", "name"),
    "owners": ("block", "object", "counted"),
    "bounds": ("object", "bound", "length"),
    "growths": ("object", "stack", "time_ns", "entries", "ran", "undone", "entry_key", "entry"),
    "arrays": ("object", "dtype", "shape", "base", "base_bytes", "column", "bytes", "storage"),
    "duplicates": ("node", "bytes", "value", "twin", "doubt"),
    "columns": ("node", "name", "rows", "address", "step", "bytes", "sampled", "values", "singles", "flags"),
    "native_blocks": ("address", "size", "kind"),
    "native_pointers": ("source", "offset", "target", "inset", "flags"),
}
TEXT_COLUMNS: Final = {
    ("symbols", "text"),
    ("labels", "key"),
    ("labels", "value"),
    ("threads", "name"),
    ("names", "text"),
    ("types", "name"),
    ("types", "module"),
}
ADDRESS_COLUMNS: Final = {
    *("address", "place", "source", "target", "block", "object", "base", "storage", "entry_key", "entry")
}
GRAPH_TABLES: Final = {
    *("names", "types", "objects", "edges", "hidden", "roots", "owners", "bounds", "arrays"),
    *("growths", "native_blocks", "native_pointers", "duplicates", "columns"),
}
# One row for each object or reference, so these are held in the narrowest type that fits.
LARGE_TABLES: Final = {"objects", "edges"}

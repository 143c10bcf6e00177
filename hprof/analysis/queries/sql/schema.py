"""The tables and their columns, as docs/reference/sql.md lists them."""

from typing import Final, NamedTuple

from hprof.analysis.queries.sql.coding import ITEM_SEPARATOR


class Kind(NamedTuple):
    """A type of DuckDB's, and how to get it from what an entry holds, which stands in place of `{0}`."""

    type: str
    expression: str = "{0}"


_ITEMS = f"string_split(nullif({{0}}::VARCHAR, ''), chr({ord(ITEM_SEPARATOR)}))"
_PAIRS = f"coalesce({_ITEMS}, [])"

# Numbers are held in the narrowest unsigned type, in which a subtraction would overflow.
_NUMBER, _FRACTION, _FLAG = Kind("BIGINT"), Kind("DOUBLE"), Kind("BOOLEAN")
_ID, _ID_OR_NULL = Kind("UBIGINT"), Kind("UBIGINT", "nullif({0}, 0)")
_POSITION = Kind("BIGINT", "nullif({0}, 0)::BIGINT - 1")
_TEXT = Kind("VARCHAR", "nullif({0}::VARCHAR, '')")
_LIST = Kind("VARCHAR[]", _ITEMS)
_LIST_OR_EMPTY = Kind("VARCHAR[]", _PAIRS)
_MAP = Kind("MAP(VARCHAR, VARCHAR)", f"map({_PAIRS}[:len({_PAIRS}) // 2], {_PAIRS}[len({_PAIRS}) // 2 + 1:])")

SHOWN: Final = "shown"  # every table has this entry too, which is false for the rows to leave out

TABLES: Final = {
    "objects": {
        "id": _ID,
        "type": _TEXT,
        "module": _TEXT,
        "size": _NUMBER,
        "retained_size": _NUMBER,
        "length": _NUMBER,
        "owner_id": _ID_OR_NULL,
        "owner": _TEXT,
        "path": _TEXT,
        "thread": _TEXT,
        "type_id": _ID_OR_NULL,
        "name": _TEXT,
        "value": _TEXT,
        "weight": _FRACTION,
        "age": _FRACTION,
        "line": _TEXT,
        "stack": _LIST,
        "labels": _MAP,
    },
    "refs": {"source_id": _ID, "target_id": _ID, "name": _TEXT, "weak": _FLAG, "position": _POSITION},
    "types": {"id": _ID_OR_NULL, "name": _TEXT, "module": _TEXT, "bases": _LIST_OR_EMPTY},
    "samples": {
        "kind": _TEXT,
        "time_ns": _NUMBER,
        "age": _FRACTION,
        "pid": _NUMBER,
        "thread_id": _NUMBER,
        "thread": _TEXT,
        "interpreter_id": _NUMBER,
        "state": _TEXT,
        "id": _NUMBER,
        "heap": _TEXT,
        "address": _ID,
        "size": _NUMBER,
        "weight": _FRACTION,
        "bytes": _NUMBER,
        "object_id": _ID_OR_NULL,
        "line": _TEXT,
        "stack": _LIST,
        "truncated": _FLAG,
        "labels": _MAP,
    },
    "sites": {
        "line": _TEXT,
        "stack": _LIST,
        "native": _FLAG,
        "heap": _TEXT,
        "live_bytes": _NUMBER,
        "live_error": _NUMBER,
        "live_count": _NUMBER,
        "peak_bytes": _NUMBER,
        "allocated_bytes": _NUMBER,
        "allocated_count": _NUMBER,
    },
}
GRAPH_TABLES: Final = ("objects", "refs", "types")

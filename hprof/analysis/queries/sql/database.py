"""Runs a query in DuckDB. No text from a dump is ever part of the SQL: it is in arrays and parameters."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hprof.analysis.queries.sql.coding import TEXT_SEPARATOR
from hprof.analysis.queries.sql.schema import SHOWN, TABLES, Kind
from hprof.analysis.storage.index import Entry
from hprof.errors import Error

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_LEAST_VERSION = (1, 2)
_ROWS_AT_ONCE = 2048
_SECONDS_BETWEEN_LOOKS = 0.1
_CODE_TYPES = {1: "UTINYINT", 2: "USMALLINT", 4: "UINTEGER", 8: "UBIGINT"}  # by their bytes
# A query reads the dump's tables and nothing else: no file, no extension, and no variable of the caller's.
_SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_LOCK = "SET enable_progress_bar = false; SET enable_external_access = false; SET lock_configuration = true"


class Answer(NamedTuple):
    """No two `columns` have the same name. The `rows` come as they are found."""

    columns: list[str]
    rows: Iterator[tuple[Any, ...]]


@contextmanager
def answer(sql: str, column: Callable[[str, str], Entry]) -> Iterator[Answer]:
    """`column` gets a column of a table. Each query has a database of its own, so none affects the next."""
    duckdb = _duckdb()
    if not isinstance(sql, str):
        raise Error(f"a query is SQL in a string, not {type(sql).__name__}")
    sql = sql.encode(errors="backslashreplace").decode()
    try:
        with _connection() as database:
            needed = _needed_columns(database, sql)
            for table in TABLES:
                _add_table(database, table, {name: column(table, name) for name in needed[table]})
            _interruptibly(database, partial(database.execute, sql))
            names = _distinct([each[0] for each in database.description or ()])
            batches = iter(partial(_interruptibly, database, partial(database.fetchmany, _ROWS_AT_ONCE)), [])
            yield Answer(names, (row for batch in batches for row in batch))
    except (duckdb.Error, OverflowError) as error:
        raise Error(_one_line(error)) from None
    except RuntimeError as error:  # how DuckDB passes on a Ctrl-C
        if "interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise


def _interruptibly(database: DuckDBPyConnection, call: Callable[[], Any]) -> Any:
    """DuckDB sees no Ctrl-C while it waits for its own threads, so this thread does the waiting."""
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(call)
        try:
            while not work.done():
                wait([work], _SECONDS_BETWEEN_LOOKS)
        finally:
            while not work.done():
                database.interrupt()
                wait([work], _SECONDS_BETWEEN_LOOKS)
        return work.result()


def _duckdb() -> Any:
    try:
        import duckdb
    except ImportError:
        raise Error("queries need DuckDB, which you can install with: pip install duckdb") from None
    if tuple(map(int, re.findall(r"\d+", duckdb.__version__)[:2])) < _LEAST_VERSION:
        raise Error(f"queries need a newer DuckDB than {duckdb.__version__}: pip install --upgrade duckdb")
    return duckdb


@contextmanager
def _connection() -> Iterator[DuckDBPyConnection]:
    """What does not fit in memory would otherwise go to the current folder."""
    with ExitStack() as stack:
        spill = ""
        with suppress(OSError):
            spill = stack.enter_context(tempfile.TemporaryDirectory(prefix="hprof-query-"))
        database = stack.enter_context(_duckdb().connect(config=_SETTINGS | {"temp_directory": spill}))
        database.execute(_LOCK)
        yield database


def _needed_columns(database: DuckDBPyConnection, sql: str) -> dict[str, list[str]]:
    """DuckDB plans the query on stand-ins, and the plan names the arrays that it would read.

    So a mistake is also found before any of the dump is read.
    """
    for table, kinds in TABLES.items():
        stand_ins = {name: np.zeros(1, np.uint8) for name in (SHOWN, *kinds)}
        database.register(f"hprof_{table}", {_array(table, name): each for name, each in stand_ins.items()})
        selected = (
            f'{_array(table, name)}::VARCHAR::{kind.type} AS "{name}"' for name, kind in kinds.items()
        )
        _create_view(database, table, selected, f"hprof_{table} WHERE {_array(table, SHOWN)}::BOOLEAN")
    statements = database.extract_statements(sql)
    if not statements:
        raise Error("the query is empty")
    if len(statements) == 1 and statements[0].type == _duckdb().StatementType.SELECT:
        database.sql(sql)  # it is not run, but a mistake is told in the user's own words
        with suppress(_duckdb().ParserException):
            plan = str(database.execute(f"EXPLAIN (FORMAT JSON) {sql}").fetchall())
            read = set(re.findall(r"hprof_\w+", plan))
            return {
                table: [name for name in (SHOWN, *kinds) if _array(table, name) in read]
                for table, kinds in TABLES.items()
            }
    # Several statements have no plan before they have run, and a PIVOT is several.
    words = set(re.findall(r"\w+", sql.lower()))
    return {table: [SHOWN, *kinds] if table in words else [] for table, kinds in TABLES.items()}


def _add_table(database: DuckDBPyConnection, table: str, entries: Mapping[str, Entry]) -> None:
    """A view of the arrays as they are. A text is looked up by a join, so that a condition on it is cheap."""
    arrays = {_array(table, name): entry["values"] for name, entry in entries.items()}
    database.register(f"hprof_{table}", arrays or {"nothing": np.zeros(1, np.uint8)})
    selected, source = [], f"hprof_{table}"
    for name, kind in TABLES[table].items():
        array = _array(table, name)
        if name not in entries:
            value = f"error('hprof did not foresee that this query needs {table}.{name}')::{kind.type}"
        elif len(entries[name]) == 1:
            value = _converted(kind, array)
        else:
            _add_lookup(database, f"{array}_lookup", entries[name], kind)
            source += f" LEFT JOIN {array}_lookup AS by_{name} ON by_{name}.code = {array}"
            value = f"by_{name}.meaning"
        selected.append(f'{value} AS "{name}"')
    unforeseen = f"error('hprof did not foresee that this query needs {table}')::BOOLEAN"
    _create_view(
        database, table, selected, f"{source} WHERE {_array(table, SHOWN) if entries else unforeseen}"
    )


def _add_lookup(database: DuckDBPyConnection, name: str, entry: Entry, kind: Kind) -> None:
    """Texts go as a parameter, since DuckDB may need pandas to read an array of them."""
    if "texts" in entry:
        texts = f"SELECT string_split(?, chr({ord(TEXT_SEPARATOR)})) AS texts"
        rows = f"(SELECT unnest(range(len(texts))) AS code, unnest(texts) AS meaning FROM ({texts}))"
        parameters = [str(entry["texts"].data, "utf-8")]
    else:
        rows, parameters = f"{name}_numbers", []
        database.register(rows, {"code": np.arange(len(entry["numbers"])), "meaning": entry["numbers"]})
    code = f"code::{_CODE_TYPES[entry['values'].itemsize]} AS code"
    meaning = f"{_converted(kind, 'meaning')} AS meaning"
    database.execute(f"CREATE TABLE {name} AS SELECT {code}, {meaning} FROM {rows}", parameters)


def _create_view(database: DuckDBPyConnection, table: str, selected: Iterable[str], source: str) -> None:
    database.execute(f"CREATE OR REPLACE VIEW {table} AS SELECT {', '.join(selected)} FROM {source}")


def _converted(kind: Kind, array: str) -> str:
    return f"({kind.expression.format(array)})::{kind.type}"


def _array(table: str, column: str) -> str:
    return f"hprof_{table}_{column}"


def _distinct(names: list[str]) -> list[str]:
    """A second `id` becomes `id_1`, since a row is a map."""
    distinct: list[str] = []
    for name in names:
        others = (each for n in count(1) if (each := f"{name}_{n}") not in (*names, *distinct))
        distinct.append(next(others) if name in distinct else name)
    return distinct


def _one_line(error: Exception) -> str:
    """DuckDB's words, without its picture of where the mistake is."""
    text = " ".join(re.split(r"\n+LINE \d+:", str(error))[0].split())
    if missing := re.match(r"Catalog Error: Table with name (.+?) does not exist", text):
        return f"there is no table {missing[1]}: choose from {', '.join(TABLES)}"
    if "disabled by configuration" in text or "disabled through configuration" in text:
        return f"a query can use only the dump's tables, and no file or extension ({text})"
    return f"the query failed: {text}"

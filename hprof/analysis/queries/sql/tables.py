"""Gets each column when a query first needs it: from the index, or else from the dump."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.allocations.whose.named import names_for
from hprof.analysis.queries.sql.graph_tables import OWNER_COLUMNS, Objects, Refs, Types
from hprof.analysis.queries.sql.sample_tables import Samples, Sites
from hprof.analysis.queries.sql.schema import GRAPH_TABLES, SHOWN, TABLES
from hprof.analysis.storage.index import Entry, Index, variant
from hprof.analysis.storage.stamp import Stamp


class Tables:
    """`analyse` reads the dump. It is called only if the index lacks something."""

    def __init__(self, analyse: Callable[[], FileAnalysis], stamp: Stamp | None) -> None:
        self._analyse, self._stamp = analyse, stamp
        self._my_code = list(names_for({}))  # it decides owners and lines
        self._entries: dict[str, Entry] = {}
        self._makers: dict[str, Any] = {}
        self._worked_out: set[tuple[str, str]] = set()

    def column(self, table: str, column: str, profile: Profile | None = None) -> Entry:
        """A filtered `profile` chooses the rows of `samples` and `sites`."""
        if profile and profile.is_filtered and (table == "sites" or (table, column) == ("samples", SHOWN)):
            return self._work_out(self._maker(table, profile), column)
        return self._entry(f"{table}.{column}", lambda: self._new_column(table, column))

    def is_complete(self) -> bool:
        """False if the file was cut."""
        entry = self._entry("complete", lambda: {"values": np.array([self._analysis.contents.complete])})
        return bool(entry["values"][0])

    def fill_index(self) -> None:
        """Keep the other columns that follow from what had to be read and analysed, before that is let go.

        Each takes a moment now, but in a later command it would take all that work again.
        """
        needed = {(table, column) for table, column in self._worked_out if table in GRAPH_TABLES}
        has_owners = any(table == "objects" and column in OWNER_COLUMNS for table, column in needed)
        self._entries.clear()
        for table, columns in TABLES.items() if needed and self._index.can_keep else ():
            for column in (SHOWN, *columns):
                is_costly = table == "objects" and column in OWNER_COLUMNS and not has_owners
                if not is_costly and not self._index.has(name := variant(f"{table}.{column}", self._my_code)):
                    self._index.save(name, self._new_column(table, column))
                    if not self._index.has(name):
                        return  # there is no room

    def _entry(self, name: str, make: Callable[[], Entry]) -> Entry:
        if (name := variant(name, self._my_code)) not in self._entries:
            if (entry := self._index.load(name)) is None:
                self._index.save(name, entry := make())
            self._entries[name] = entry
        return self._entries[name]

    def _new_column(self, table: str, column: str) -> Entry:
        if table not in self._makers:
            self._makers[table] = self._maker(table, self._analysis.profile)
        self._worked_out.add((table, column))
        return self._work_out(self._makers[table], column)

    def _work_out(self, maker: object, column: str) -> Entry:
        entry: Entry = getattr(maker, column)()
        return entry

    def _maker(self, table: str, profile: Profile) -> object:
        if table in GRAPH_TABLES:
            return {"objects": Objects, "refs": Refs, "types": Types}[table](self._analysis)
        return {"samples": Samples, "sites": Sites}[table](self._analysis, profile)

    @cached_property
    def _analysis(self) -> FileAnalysis:
        return self._analyse()

    @cached_property
    def _index(self) -> Index:
        return Index(self._stamp)

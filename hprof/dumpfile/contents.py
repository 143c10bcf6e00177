"""What a dump or a recorder file holds, once read."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from hprof.dumpfile.table import Table

# Called with the name of a stage of the work and the share of that stage that is done, from 0 to 1.
Progress: TypeAlias = Callable[[str, float], None]


class Contents:
    """The map records and tables of one file. `complete` is false if the file was cut.

    `is_original` is true of a recorder file that is known to be no copy. Only then does the lack of a lock
    show that its process is gone.
    """

    def __init__(
        self,
        path: str,
        complete: bool,
        maps: dict[str, dict[str, Any]],
        tables: Mapping[str, Mapping[str, Any]],
        is_original: bool = False,
    ) -> None:
        self.is_original = is_original
        self.path = path
        self.complete = complete
        self.maps = maps
        self.tables = {
            name: table if isinstance(table, Table) else Table(name, table) for name, table in tables.items()
        }
        self.has_graph = self.table("objects").rows > 0

    def record(self, kind: str) -> dict[str, Any]:
        """A map record; empty if the file has none of that kind."""
        return self.maps.get(kind, {})

    def table(self, name: str) -> Table:
        """A table; without rows if the file has none of that name."""
        return self.tables[name] if name in self.tables else Table(name)

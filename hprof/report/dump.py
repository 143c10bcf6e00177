"""`hprof.load` and the `Dump` that it gives."""

import copy
import os
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.account.files import File
from hprof.analysis.account.folder import read_folder
from hprof.analysis.account.process_account import ProcessAccount
from hprof.analysis.account.processes import Process
from hprof.analysis.allocations.profile import Thread
from hprof.analysis.queries import objects, tables
from hprof.analysis.queries.object_graph import ObjectGraph, object_graph
from hprof.analysis.queries.objects import Object
from hprof.analysis.queries.samples import Samples
from hprof.analysis.queries.type_names import tell_of_subclasses
from hprof.analysis.rss import spaces
from hprof.analysis.storage.stamp import Stamp, stamp_of
from hprof.dumpfile.contents import Progress
from hprof.dumpfile.endings import witness_in
from hprof.dumpfile.model import Site
from hprof.dumpfile.read import read
from hprof.errors import DumpError, Error
from hprof.report import data, diff_data
from hprof.report.answers import why_data
from hprof.report.notebook import displays

if TYPE_CHECKING:  # `hprof run` reports under the program's memory limit, so a report imports none of it
    from hprof.analysis.queries.sql.tables import Tables


def load(path: str | os.PathLike[str]) -> "Dump":
    """Open a dump, a recorder file, or the process that a folder's report leads with."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise DumpError(f"hprof.load() takes a path, not {type(path).__name__}")
    if os.path.isdir(path := os.fsdecode(path)):
        return open_folder(path)
    return Dump(path)


def open_folder(
    path: str | os.PathLike[str],
    progress: Progress | None = None,
    *,
    pids: Collection[int] = (),
    run: str | None = None,
) -> "Dump":
    """Open the process that `read_folder` leads with."""
    folder = read_folder(path, pids, run)
    leader, dump = folder.leader, Dump.__new__(Dump)
    stamp = stamp_of(leader.dump.path) if leader.dump else None
    analysis = (
        FileAnalysis.of_file(leader.dump.path, progress)
        if leader.dump
        else FileAnalysis(leader.last.details, progress)
    )
    dump._open(ProcessAccount(analysis, analysis.profile, leader, folder), stamp)
    return dump


def account_of(dump: "Dump") -> ProcessAccount:
    """What is behind a `Dump`, for hprof's own views and commands. A method would be public API."""
    return dump._account


class Dump:
    """What one process held at one time. Get one from `hprof.load`.

    Keyword `filters` choose samples: kind, pid, thread_id, interpreter_id, state, heap, truncated,
    function, file, labels, time_origin_ns and time_extent_ns.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        recorder: str | os.PathLike[str] | None = None,
        *,
        progress: Progress | None = None,
        ending: Mapping[str, Any] | None = None,
    ) -> None:
        stamp = stamp_of(path)
        analysis = FileAnalysis.of_file(path, progress)
        files = [analysis.contents, *([read(recorder)] if recorder else [])]
        process = Process(
            (File(each, has_details=True) for each in files), witness_in({"end": ending}) if ending else None
        )
        self._open(ProcessAccount(analysis, analysis.profile, process), stamp)

    def _open(self, account: ProcessAccount, stamp: Stamp | None) -> None:
        self._account, self._stamp = account, stamp
        self._tables: Tables | None = None
        self._analysis, self._contents = account.analysis, account.analysis.contents

    def __repr__(self) -> str:
        return f"<hprof.Dump {self.path!r}>"

    def _repr_html_(self) -> str:
        return displays.dump_html(self.path, self.process, self.has_graph, self.complete)

    @property
    def path(self) -> str:
        return self._contents.path

    @property
    def complete(self) -> bool:
        """False if the file was cut."""
        return self._contents.complete

    @property
    def has_graph(self) -> bool:
        return self._contents.has_graph

    @property
    def process(self) -> dict[str, Any]:
        """The report's `process`, and its `reason`."""
        return self._account.facts()

    def report(self, **filters: Any) -> dict[str, Any]:
        """What `hprof report --json` prints."""
        return displays.Report(data.build(self._account.filtered(**filters)))

    def find(self, type_name: str, **filters: Any) -> Sequence[Object]:
        """The objects of a type, most retained bytes first. A filter keeps those with a passing sample."""
        found = objects.find(self._analysis, type_name, self._account.profile.filtered(**filters))
        tell_of_subclasses(self._analysis, type_name)
        return found

    def object(self, address: int) -> Object:
        """The object that had this `id()`."""
        return objects.at(self._analysis, address)

    def why(self, what: str | int | None = None, **filters: Any) -> list[dict[str, Any]]:
        """Who keeps alive the objects of a type, the one with an id, or by default all that were sampled."""
        tell_of_subclasses(self._analysis, what)
        return displays.Why(why_data.build(self._account.filtered(**filters), what), self.process)

    def query(self, sql: str) -> list[dict[str, Any]]:
        """The rows that `hprof query --json` prints. It needs DuckDB."""
        from hprof.analysis.queries.sql.database import answer
        from hprof.analysis.queries.sql.tables import Tables
        from hprof.report.answers.query_rows import as_maps

        analysis = self._analysis
        self._tables = tables = self._tables or Tables(lambda: analysis, self._stamp)
        with answer(sql, partial(tables.column, profile=self._account.profile)) as found:
            return list(as_maps(found))

    def diff(self, old: "Dump", **filters: Any) -> dict[str, Any]:
        """What grew since an older dump: what `hprof diff --json` prints."""
        if not isinstance(old, Dump):
            raise Error(f"diff() takes a Dump, as hprof.load() gives it, not {type(old).__name__}")
        return displays.Diff(diff_data.build(*(each._account.filtered(**filters) for each in (old, self))))

    def filtered(self, **filters: Any) -> "Dump":
        """A view with only the samples that pass, and the sites that those make up."""
        view = copy.copy(self)
        view._account = self._account.filtered(**filters)
        return view

    def sites(self, **filters: Any) -> list[Site]:
        """The allocation sites, most live bytes first."""
        return self._account.profile.filtered(**filters).sites()

    def samples(self, **filters: Any) -> Samples:
        """The samples, oldest first: an iterator that also has a length and can be indexed."""
        profile = self._account.profile
        return Samples(profile, profile.oldest_first(**filters))

    def threads(self) -> list[Thread]:
        return self._account.profile.threads()

    def spaces(self) -> dict[str, Any]:
        """Where the resident memory is: the report's `spaces`, without the work of a report."""
        return copy.deepcopy(spaces.tree(self._contents))

    def record(self, kind: str) -> dict[str, Any]:
        """A map record of the dump format; empty if the file has none of that kind."""
        return copy.deepcopy(self._contents.record(kind))

    def table(self, name: str) -> Mapping[str, Any]:
        """A table of the dump format, column by column."""
        return tables.table(self._contents, name)

    def object_graph(self) -> ObjectGraph | None:
        """The objects and references as arrays; None without a graph."""
        if not self.has_graph:
            return None
        return object_graph(
            self._contents, self._analysis.graph, self._analysis.blocks, self._account.profile
        )

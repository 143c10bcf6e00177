"""`hprof.load` and the `Dump` that it gives."""

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.allocations.profile import Thread
from hprof.analysis.queries import objects, tables
from hprof.analysis.queries.object_graph import ObjectGraph, object_graph
from hprof.analysis.queries.objects import Object
from hprof.analysis.rss import spaces
from hprof.dumpfile.contents import Progress
from hprof.dumpfile.model import Sample, Site
from hprof.dumpfile.read import read
from hprof.errors import DumpError, Error
from hprof.report import answers, data
from hprof.report.site_encoder import SiteEncoder

if TYPE_CHECKING:
    from hprof.report.folder import Run


def load(path: str | os.PathLike[str]) -> "Dump":
    """Open a dump, a recorder file, or the most telling process of a folder's newest run."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise DumpError(f"hprof.load() takes a path, not {type(path).__name__}")
    if os.path.isdir(path := os.fsdecode(path)):
        from hprof.report.folder import open_folder

        return open_folder(path)
    return Dump(path)


class Dump:
    """What one process held at one time. Get one from `hprof.load`.

    Keyword `filters` choose samples: kind, pid, thread_id, interpreter_id, state, heap, truncated,
    function, file, time_origin_ns and time_extent_ns.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        recorder: str | os.PathLike[str] | None = None,
        *,
        progress: Progress | None = None,
        ending: Mapping[str, Any] | None = None,
        run: "Run | None" = None,
    ) -> None:
        self._analysis = FileAnalysis(read(path, progress), progress)
        self._contents, self._profile = self._analysis.contents, self._analysis.profile
        if not self._contents.record("process"):
            raise DumpError(f"{self.path} was cut before its first record, so it holds nothing")
        self._recorder = FileAnalysis(read(recorder)) if recorder else None
        self._ending = ending or {}
        self._run = run

    def __repr__(self) -> str:
        return f"<hprof.Dump {self.path!r}>"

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
        return data.process_facts(self._analysis, self._recorder, self._ending)

    def report(self, **filters: Any) -> dict[str, Any]:
        """What `hprof report --json` prints."""
        report = data.build(self._analysis, self._profile.filtered(**filters), self._recorder, self._ending)
        if self._run is None:
            return report | {"processes": []}
        report["notes"] += [f"Left out: {message}." for message in self._run.unreadable[:5]]
        return report | self._run.summary(SiteEncoder(self._contents).site)

    def find(self, type_name: str, **filters: Any) -> Sequence[Object]:
        """The objects of a type, most retained bytes first. A filter keeps those with a passing sample."""
        return objects.find(self._analysis, type_name, self._profile.filtered(**filters))

    def object(self, address: int) -> Object:
        """The object that had this `id()`."""
        return objects.at(self._analysis, address)

    def why(self, what: str | int | None = None, **filters: Any) -> list[dict[str, Any]]:
        """Who keeps alive the objects of a type, the one with an id, or by default all that were sampled."""
        return answers.why(self._analysis, what, self._profile.filtered(**filters))

    def diff(self, old: "Dump", **filters: Any) -> dict[str, Any]:
        """What grew since an older dump: what `hprof diff --json` prints."""
        if not isinstance(old, Dump):
            raise Error(f"diff() takes a Dump, as hprof.load() gives it, not {type(old).__name__}")
        profiles = (dump._profile.filtered(**filters) for dump in (old, self))
        return answers.diff(old._analysis, self._analysis, *profiles)

    def filtered(self, **filters: Any) -> "Dump":
        """A view with only the samples that pass, and the sites that those make up."""
        view = copy.copy(self)
        view._profile = self._profile.filtered(**filters)
        return view

    def sites(self, **filters: Any) -> list[Site]:
        """The allocation sites, most live bytes first."""
        return self._profile.filtered(**filters).sites()

    def samples(self, **filters: Any) -> Iterator[Sample]:
        """The samples, oldest first."""
        return self._profile.samples(**filters)

    def threads(self) -> list[Thread]:
        return self._profile.threads()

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
        return object_graph(self._contents, self._analysis.graph, self._profile)

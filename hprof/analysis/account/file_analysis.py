"""Ties the analyses of one file together."""

import os
from functools import cached_property

from hprof.analysis.account.files import File
from hprof.analysis.allocations.blocks import Blocks
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.allocations.user_code import UserCode
from hprof.analysis.graph.graph import Graph
from hprof.analysis.inspection.savings import Inspector, Saving
from hprof.analysis.owners.ownership import Ownership
from hprof.analysis.owners.type_counts import TypeCount, all_types, retained_by_type
from hprof.analysis.rss.arrow_pool import ArrowPool
from hprof.analysis.storage.kept import Kept
from hprof.analysis.storage.opening import open_dump
from hprof.analysis.suspects.finding import find_suspects
from hprof.analysis.suspects.free.allocators import free_suspects
from hprof.analysis.suspects.suspect import Suspect
from hprof.analysis.suspects.unowned import from_sites
from hprof.dumpfile.contents import Contents, Progress
from hprof.errors import DumpError


class FileAnalysis:
    """Everything that is worked out from one dump or recorder file, each part on first use."""

    def __init__(
        self, contents: Contents, progress: Progress | None = None, kept: Kept | None = None
    ) -> None:
        self.contents, self._kept = contents, kept
        self.profile = Profile(contents)
        self.user_code = UserCode(contents)
        self._progress = progress or (lambda stage, fraction: None)
        self._failure = ""

    @classmethod
    def of_file(cls, path: str | os.PathLike[str], progress: Progress | None = None) -> "FileAnalysis":
        """What is worked out from a large dump is kept in its index, and taken from there."""
        contents, kept = open_dump(path, progress)
        return cls(contents, progress, kept)

    @cached_property
    def graph(self) -> Graph:
        if not self.contents.has_graph:
            why = "it was cut before that" if not self.contents.complete else "it has only allocation sites"
            raise DumpError(f"{self.contents.path} has no object graph: {why}")
        if self._failure:
            raise DumpError(self._failure)
        # A graph frees the columns that it decodes, so there is only one try.
        self._failure = f"the reading of {self.contents.path} was interrupted: load it again"
        try:
            graph = Graph(self.contents, self._progress, self._kept)
        except DumpError as error:
            self._failure = str(error)
            raise
        self._failure = ""
        return graph

    @cached_property
    def blocks(self) -> Blocks:
        blocks = Blocks(self.contents, self.graph if self.contents.has_graph else None, self.user_code)
        ArrowPool(self.contents).take_free_from(blocks)
        return blocks

    @cached_property
    def tree(self) -> Ownership:
        """With the names that plugins give."""
        return self._inspected[0]

    @property
    def savings(self) -> list[Saving]:
        return self._inspected[1].savings if self.contents.has_graph else []

    @cached_property
    def _inspected(self) -> tuple[Ownership, Inspector]:
        graph = self.graph
        self._progress("Grouping objects", 0.0)
        tree = Ownership(graph, self.blocks, self.user_code)
        inspector = Inspector(self.contents, tree)
        self._progress("Grouping objects", 1.0)
        return tree, inspector

    @cached_property
    def types(self) -> list[TypeCount]:
        if not self.contents.has_graph:
            return []
        # Finding dominators takes the most room, so it goes before anything else is decoded.
        retained = retained_by_type(self.graph)
        return all_types(self.tree, retained)

    @property
    def heap_totals(self) -> dict[str, int] | None:
        """The number of `objects` and their `bytes`; None without a graph."""
        if not self.contents.has_graph:
            return None
        return {
            "objects": sum(each.objects for each in self.types),
            "bytes": sum(each.bytes for each in self.types),
        }

    @cached_property
    def suspects(self) -> list[Suspect]:
        tree = self.tree if self.contents.has_graph else None
        self._progress("Finding suspects", 0.0)
        suspects = [*find_suspects(self.contents, tree, self.blocks), *free_suspects(self.contents, tree)]
        self._progress("Finding suspects", 1.0)
        return suspects


def suspects_in(file: File, savings: dict[File, list[Saving]] | None = None) -> list[Suspect] | None:
    """Of one more dump, whose graph is then let go. None if that can't be read, or does not fit.

    What the plugins advise is put in `savings`.
    """
    try:
        analysis = FileAnalysis.of_file(file.path)
        _ = analysis.suspects
        if savings is not None:
            savings[file] = analysis.savings
        return analysis.suspects
    except (DumpError, MemoryError):  # `hprof run` reports under the program's own limit
        return None


def suspects_by_line(file: File) -> list[Suspect]:
    return from_sites(file.own_sites, file.lines)

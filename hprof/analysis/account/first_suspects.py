"""The first suspect of processes other than the leader, at a cost that does not grow with their number."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hprof.analysis.account import thresholds
from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.account.files import File
from hprof.analysis.account.folder import Folder
from hprof.analysis.account.processes import Process
from hprof.analysis.allocations.lines import by_line, line_key
from hprof.analysis.suspects.suspect import Suspect
from hprof.analysis.suspects.thresholds import LEAST_BYTES
from hprof.analysis.suspects.unowned import from_later_sites, from_sites
from hprof.dumpfile.model import Frame
from hprof.dumpfile.read import read
from hprof.errors import DumpError

_TYPE_AND_COUNT = re.compile(r" \([^()]*\)$")


class Finding(NamedTuple):
    """A suspect, with the file that shows it."""

    suspect: Suspect
    file: File

    @property
    def holder(self) -> tuple[str, ...]:
        """The names on the path to its holder, which are the same in every process. Empty without a root."""
        path = self.suspect.path[: self.suspect.holder_step + 1] if self.suspect.kind == "retained" else []
        return tuple(_TYPE_AND_COUNT.sub("", step).removeprefix("module ") for step in path)

    @property
    def line(self) -> Frame | None:
        """The line that allocated the most of it."""
        user_code = self.file.user_code
        lines = by_line(self.suspect.sites, user_code)
        return line_key(user_code.location(lines[0][0].stack)) if lines else None


def findings_of(process: Process, suspects: Sequence[Suspect]) -> list[Finding]:
    """The suspects of a process's dump, after whatever took more than any of them since that dump."""
    source, latest = process.dump or process.last, process.latest
    since = (
        [] if latest is source else from_later_sites(source.sites, latest.sites, suspects, latest.user_code)
    )
    return [*(Finding(each, latest) for each in since), *(Finding(each, source) for each in suspects)]


class FirstSuspects:
    """Reads object graphs in the order in which it is asked, while its budget lasts. Then it names lines."""

    def __init__(self, folder: Folder, leader_findings: Sequence[Finding]) -> None:
        self._found = {folder.leader: next(iter(leader_findings), None)}
        files = (file for run in folder.runs for process in run.processes for file in process.files)
        self._budget = max((_size(file) for file in files if not file.is_recorder), default=0)
        self._budget += thresholds.SPARE_GRAPH_BYTES * (len(folder.runs) <= thresholds.MANY_RUNS)
        self._with_owners = {folder.leader} if folder.leader.dump else set()

    def knows_owners(self, process: Process) -> bool:
        return process in self._with_owners

    def can_read(self, process: Process) -> bool:
        return process not in self._found and process.dump is not None and _size(process.dump) <= self._budget

    def of(self, process: Process) -> Finding | None:
        if process not in self._found:
            self._found[process] = self._from_graph(process) or _from_lines(process.latest)
        return self._found[process]

    def _from_graph(self, process: Process) -> Finding | None:
        if process.dump is None or not self.can_read(process) or _holds_little(process.dump):
            return None
        self._budget -= _size(process.dump)
        with suppress(DumpError, MemoryError):  # `hprof run` reports under the program's own limit
            suspects = FileAnalysis(read(process.dump.path)).suspects
            self._with_owners.add(process)
            for suspect, file in findings_of(process, suspects):
                return Finding(replace(suspect, rows=np.empty(0, np.intp)), file)
        return None


def _from_lines(file: File) -> Finding | None:
    return next((Finding(each, file) for each in from_sites(file.own_sites, file.user_code)), None)


def _holds_little(dump: File) -> bool:
    is_sampled = dump.details.record("sampling").get("interval")
    return bool(is_sampled) and sum(site.live_bytes for site in dump.own_sites) < LEAST_BYTES / 2


def _size(file: File) -> int:
    try:
        return os.path.getsize(file.path)
    except OSError:
        return 0

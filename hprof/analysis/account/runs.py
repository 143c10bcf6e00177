"""Decides which run of a folder to report on, and which of its processes."""

import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from hprof.analysis.account.processes import Process, read_process, summarize_file
from hprof.analysis.allocations.sites import merge_sites
from hprof.dumpfile import names
from hprof.dumpfile.model import Site
from hprof.errors import DumpError


@dataclass(frozen=True)
class Run:
    """A folder's newest run. `processes` starts with the one to tell of; the rest are largest first."""

    folder: str
    processes: list[Process]
    older_runs: int
    unreadable: list[str]

    @property
    def chosen(self) -> Process:
        return self.processes[0]

    @cached_property
    def merged_sites(self) -> list[Site]:
        return merge_sites(site for process in self.processes for site in process.sites)


def choose_run(folder: str | os.PathLike[str], pids: Collection[int] = (), run: str | None = None) -> Run:
    """Take `run`, else the newest run that has one of `pids`, else the newest. Raises DumpError if none."""
    folder = os.fspath(folder)
    unreadable: list[str] = []
    runs = _list_runs(folder, unreadable)
    if run is not None:
        runs = {run: runs[run]} if run in runs else {}
    if not runs:
        raise DumpError(unreadable[0] if unreadable else _why_empty(folder))
    wanted = [name for name in runs if not pids or not runs[name].keys().isdisjoint(pids)]
    if not wanted:
        known = ", ".join(map(str, sorted(runs[max(runs)])[:20]))
        asked = " or ".join(map(str, pids))
        raise DumpError(f"{folder} has nothing of process {asked}: its newest run has {known}")
    run = max(wanted)
    found = [read_process(pid, paths, unreadable) for pid, paths in sorted(runs[run].items())]
    processes = sorted(filter(None, found), key=lambda process: -process.rss_bytes)
    candidates = [process for process in processes if not pids or process.pid in pids]
    if not candidates:
        raise DumpError(unreadable[-1])
    chosen = _most_important(candidates)
    others = [process for process in processes if process is not chosen]
    return Run(folder, [chosen, *others], sum(other < run for other in runs), unreadable)


def _list_runs(folder: str, unreadable: list[str]) -> dict[str, dict[int, list[str]]]:
    """Run to pid to paths. A file that the user named is placed by what it says of itself."""
    try:
        entries = sorted(os.listdir(folder))
    except OSError as error:
        raise DumpError(f"{folder} can't be read: {error.strerror}") from None
    runs: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        path = os.path.join(folder, entry)
        if not entry.endswith((names.DUMP_SUFFIX, names.RECORDER_SUFFIX)) or not os.path.isfile(path):
            continue
        if name := names.parse(entry):
            runs[name.run][name.pid].append(path)
        elif file := summarize_file(path, unreadable):
            runs[file.facts.get("run", "")][file.facts.get("pid", 0)].append(path)
    return runs


def _why_empty(folder: str) -> str:
    inner = os.path.join(folder, "hprof-dumps")
    hint = f": did you mean {inner}?" if os.path.isdir(inner) else ""
    return f"{folder} holds no {names.DUMP_SUFFIX} or {names.RECORDER_SUFFIX} file{hint}"


def _most_important(largest_first: list[Process]) -> Process:
    """The largest that ran out of memory, else the largest that died, else the largest."""
    return max(largest_first, key=lambda process: 2 if process.ran_out else process.reason == "killed")

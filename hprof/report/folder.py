"""Decides what to tell of a folder: which run, which of its processes, and from which files."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from hprof.analysis.allocations.profile import Profile
from hprof.analysis.allocations.sites import merge_sites
from hprof.dumpfile import names
from hprof.dumpfile.contents import Progress
from hprof.dumpfile.facts import is_at_limit
from hprof.dumpfile.model import Site
from hprof.dumpfile.read import read
from hprof.errors import DumpError
from hprof.report.dump import Dump

_SITES_EACH = 5
_SITES_MERGED = 50

_SiteRow = Callable[[Site], dict[str, Any]]


class _File(NamedTuple):
    """What is needed of a file to rank it. Its object graph is never read here."""

    path: str
    facts: dict[str, Any]
    has_graph: bool
    complete: bool
    sites: list[Site]

    @property
    def live_bytes(self) -> int:
        return sum(site.live_bytes for site in self.sites)


@dataclass(frozen=True)
class Process:
    """One process of a run. `dump` and `recorder` are its most telling files; it has at least one."""

    pid: int
    dump: str | None
    recorder: str | None
    files: tuple[str, ...]
    reason: str
    facts: dict[str, Any]
    sites: list[Site]
    ran_out: bool

    @property
    def rss_bytes(self) -> int:
        return int(self.facts.get("rss_bytes", 0))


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

    def summary(self, site_row: _SiteRow) -> dict[str, Any]:
        """The keys that a folder adds to the report. `merged` sums the processes, shared pages included."""
        return {
            "folder": self.folder,
            "processes": [_describe(process, process is self.chosen, site_row) for process in self.processes],
            "merged": {
                "rss_bytes": sum(process.rss_bytes for process in self.processes),
                "live_bytes": sum(site.live_bytes for site in self.merged_sites),
                "sites": [site_row(site) for site in self.merged_sites[:_SITES_MERGED] if site.live_bytes],
            },
            "older_runs": self.older_runs,
        }


def open_folder(
    folder: str | os.PathLike[str],
    progress: Progress | None = None,
    *,
    pids: Collection[int] = (),
    run: str | None = None,
    ending: dict[str, Any] | None = None,
) -> Dump:
    """Open the process that `choose` picks. `ending` is what `hprof run` saw of the program's end."""
    found = choose(folder, pids, run)
    first, *recorder = filter(None, (found.chosen.dump, found.chosen.recorder))
    return Dump(first, *recorder, progress=progress, ending=ending, run=found)


def choose(folder: str | os.PathLike[str], pids: Collection[int] = (), run: str | None = None) -> Run:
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
    found = [_process(pid, paths, unreadable) for pid, paths in sorted(runs[run].items())]
    processes = sorted(filter(None, found), key=lambda process: -process.rss_bytes)
    candidates = [process for process in processes if not pids or process.pid in pids]
    if not candidates:
        raise DumpError(unreadable[-1])
    chosen = _most_troubled(candidates)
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
        elif file := _open(path, unreadable):
            runs[file.facts.get("run", "")][file.facts.get("pid", 0)].append(path)
    return runs


def _why_empty(folder: str) -> str:
    inner = os.path.join(folder, "hprof-dumps")
    hint = f": did you mean {inner}?" if os.path.isdir(inner) else ""
    return f"{folder} holds no {names.DUMP_SUFFIX} or {names.RECORDER_SUFFIX} file{hint}"


def _open(path: str, unreadable: list[str]) -> _File | None:
    try:
        contents = read(path, graph=False)
    except DumpError as error:
        unreadable.append(str(error))
        return None
    if not (facts := contents.record("process")):
        unreadable.append(f"{path} was cut before its first record, so it holds nothing")
        return None
    return _File(path, facts, contents.has_graph, contents.complete, Profile(contents).sites())


def _process(pid: int, paths: list[str], unreadable: list[str]) -> Process | None:
    dump = recorder = peak = None
    for path in paths:
        if (file := _open(path, unreadable)) is None:
            continue
        if path.endswith(names.RECORDER_SUFFIX):
            recorder = max(file, recorder or file, key=_worth)
        elif file.facts.get("reason") == "peak":
            peak = max(file, peak or file, key=_worth)
        else:
            dump = max(file, dump or file, key=_worth)
    if peak and _peak_tells_more(peak, dump):
        dump = peak
    died = recorder is not None and recorder.facts.get("reason") == "killed"
    telling = recorder if died else dump or recorder
    if telling is None:
        return None
    facts = (dump.facts if dump else {}) | telling.facts
    return Process(
        pid,
        dump.path if dump else None,
        recorder.path if recorder else None,
        tuple(paths),
        facts.get("reason", "manual"),
        facts,
        telling.sites,
        (died and is_at_limit(facts)) or (dump is not None and _is_out_of_memory(dump)),
    )


def _is_out_of_memory(file: _File) -> bool:
    return file.facts.get("reason") in names.OUT_OF_MEMORY_REASONS


def _worth(file: _File) -> tuple[bool, bool, bool, int]:
    return _is_out_of_memory(file), file.complete, file.has_graph, file.facts.get("time_ns", 0)


def _peak_tells_more(peak: _File, other: _File | None) -> bool:
    """A program that has let go of most of its memory by the end is best told of at its peak."""
    if other is None:
        return True
    if _is_out_of_memory(other) or peak.complete < other.complete:
        return False
    later = peak.facts.get("time_ns", 0) > other.facts.get("time_ns", 0)
    return later or peak.complete > other.complete or peak.live_bytes > 2 * other.live_bytes


def _most_troubled(largest_first: list[Process]) -> Process:
    """The largest that ran out of memory, else the largest that died, else the largest."""
    return max(largest_first, key=lambda process: 2 if process.ran_out else process.reason == "killed")


def _describe(process: Process, reported: bool, site_row: _SiteRow) -> dict[str, Any]:
    return {
        "pid": process.pid,
        "parent_pid": process.facts.get("parent_pid"),
        "program": process.facts.get("program", "python"),
        "labels": dict(process.facts.get("labels", {})),
        "reason": process.reason,
        "reported": reported,
        "rss_bytes": process.rss_bytes,
        "limit_bytes": process.facts.get("limit_bytes"),
        "live_bytes": sum(site.live_bytes for site in process.sites),
        "sites": [site_row(site) for site in process.sites[:_SITES_EACH] if site.live_bytes],
        "path": process.dump or process.recorder,
        "files": list(process.files),
    }

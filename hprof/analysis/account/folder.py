"""Reads every file of a folder into runs, and decides which process of which run to lead with."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from hprof.analysis.account.aftermath import Surroundings
from hprof.analysis.account.files import File, open_file
from hprof.analysis.account.processes import Process
from hprof.analysis.account.runs import Run, importance
from hprof.dumpfile import names
from hprof.errors import DumpError


@dataclass(frozen=True, eq=False)
class Folder:
    """`runs` are oldest first. `run` is the one that is told of, and its first process is the leader."""

    path: str
    runs: list[Run]
    run: Run
    unreadable: list[str]

    @property
    def leader(self) -> Process:
        return self.run.processes[0]


def read_folder(path: str | os.PathLike[str], pids: Collection[int] = (), run: str | None = None) -> Folder:
    """With `run`, no other is read. With `pids`, the newest run that has one of them leads.

    Raises DumpError if there is nothing to tell of.
    """
    path = os.fspath(path)
    unreadable: list[str] = []
    runs = _read_runs(path, run, unreadable)
    surroundings = Surroundings([process for each in runs for process in each.processes])
    for each in runs:
        _place(each.processes, surroundings)
    while True:
        if not runs:
            raise DumpError(unreadable[0] if unreadable else _why_empty(path))
        chosen = _run_with(path, runs, pids) if pids else _leading_run(runs)
        # So far only the files' outlines are known to be sound.
        reread = (
            [open_file(file.path, unreadable, in_detail=True) for file in each.files]
            for each in chosen.processes
        )
        checked = Run(chosen.name, [Process(filter(None, files)) for files in reread if any(files)])
        _place(checked.processes, surroundings)
        checked.name_workers()
        runs = [each for each in (checked if each is chosen else each for each in runs) if each.processes]
        if candidates := [each for each in checked.processes if not pids or each.pid in pids]:
            leader = checked.leader(candidates)
            checked.processes.sort(key=lambda each: (each is not leader, -each.rss_bytes))
            return Folder(path, runs, checked, unreadable)


def _place(processes: Iterable[Process], surroundings: Surroundings) -> None:
    for process in processes:
        process.aftermath = surroundings.after(process)


def _read_runs(folder: str, only: str | None, unreadable: list[str]) -> list[Run]:
    """A file that the user named is placed by what it says of itself."""
    try:
        entries = sorted(os.listdir(folder))
    except OSError as error:
        raise DumpError(f"{folder} can't be read: {error.strerror}") from None
    runs: dict[str, dict[int, list[File]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        path, name = os.path.join(folder, entry), names.parse(entry)
        if not entry.endswith((names.DUMP_SUFFIX, names.RECORDER_SUFFIX)) or not os.path.isfile(path):
            continue
        if (name is None or only in (None, name.run)) and (file := open_file(path, unreadable)):
            run, pid = name[:2] if name else (file.facts.get("run", ""), file.facts.get("pid", 0))
            if only in (None, run):
                runs[run][pid].append(file)
    return [Run(name, [Process(files) for _, files in sorted(runs[name].items())]) for name in sorted(runs)]


def _leading_run(runs: list[Run]) -> Run:
    """That of the latest shortage of memory, a death first. Else the newest, or a running one that grows."""
    shortages = {
        run: max((each.ending.is_death or each.last.reason == "killed", each.last.time_ns) for each in short)
        for run in reversed(runs)
        if (short := run.shortages())
    }
    if shortages:
        return max(shortages, key=shortages.__getitem__)
    running = {each: run for run in runs for each in run.processes if each.ending.how == "running"}
    if not set(running.values()) - {runs[-1]}:
        return runs[-1]
    growing = [each for each in running if each.trend and each.trend.goes_on]
    rivals = running | dict.fromkeys(runs[-1].processes, runs[-1])
    return rivals[max([*growing, *runs[-1].processes], key=importance)]


def _run_with(folder: str, runs: list[Run], pids: Collection[int]) -> Run:
    for run in reversed(runs):
        if any(process.pid in pids for process in run.processes):
            return run
    known = ", ".join(map(str, sorted(process.pid for process in runs[-1].processes)[:20]))
    asked = " or ".join(map(str, pids))
    raise DumpError(f"{folder} has nothing of process {asked}: its newest run has {known}")


def _why_empty(folder: str) -> str:
    inner = os.path.join(folder, "hprof-dumps")
    hint = f": did you mean {inner}?" if os.path.isdir(inner) else ""
    return f"{folder} holds no {names.DUMP_SUFFIX} or {names.RECORDER_SUFFIX} file{hint}"

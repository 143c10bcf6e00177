"""Picks the files that tell the most about one process, and reads from them how it ended."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from hprof.analysis.account.file_analysis import required_facts
from hprof.analysis.allocations.profile import Profile
from hprof.dumpfile import names
from hprof.dumpfile.facts import is_at_limit
from hprof.dumpfile.model import Site
from hprof.dumpfile.read import read
from hprof.errors import DumpError


class FileSummary(NamedTuple):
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


def summarize_file(path: str, unreadable: list[str]) -> FileSummary | None:
    """None if the file can't be read; the reason is then added to `unreadable`."""
    try:
        contents = read(path, graph=False)
        facts = required_facts(contents)
    except DumpError as error:
        unreadable.append(str(error))
        return None
    return FileSummary(path, facts, contents.has_graph, contents.complete, Profile(contents).sites())


def read_process(pid: int, paths: list[str], unreadable: list[str]) -> Process | None:
    """None if none of its files can be read."""
    dump = recorder = peak = None
    for path in paths:
        if (file := summarize_file(path, unreadable)) is None:
            continue
        if path.endswith(names.RECORDER_SUFFIX):
            recorder = max(file, recorder or file, key=_preference)
        elif file.facts.get("reason") == "peak":
            peak = max(file, peak or file, key=_preference)
        else:
            dump = max(file, dump or file, key=_preference)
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


def _is_out_of_memory(file: FileSummary) -> bool:
    return file.facts.get("reason") in names.OUT_OF_MEMORY_REASONS


def _preference(file: FileSummary) -> tuple[bool, bool, bool, int]:
    return _is_out_of_memory(file), file.complete, file.has_graph, file.facts.get("time_ns", 0)


def _peak_tells_more(peak: FileSummary, other: FileSummary | None) -> bool:
    """A program that has let go of most of its memory by the end is best told of at its peak."""
    if other is None:
        return True
    if _is_out_of_memory(other) or peak.complete < other.complete:
        return False
    later = peak.facts.get("time_ns", 0) > other.facts.get("time_ns", 0)
    return later or peak.complete > other.complete or peak.live_bytes > 2 * other.live_bytes

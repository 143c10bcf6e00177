"""The account that every view renders: the process that it leads with, and the folder around that."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from hprof.analysis.account.copies.family import Family, copying_family, is_in
from hprof.analysis.account.copies.findings import copies_of, with_copies, with_own_copies
from hprof.analysis.account.deaths import Deaths, deaths_in
from hprof.analysis.account.file_analysis import FileAnalysis, suspects_by_line, suspects_in
from hprof.analysis.account.files import File
from hprof.analysis.account.findings.finding import Finding
from hprof.analysis.account.findings.first_suspects import FirstSuspects
from hprof.analysis.account.findings.ordering import findings_of
from hprof.analysis.account.folder import Folder
from hprof.analysis.account.leaks.elsewhere import is_same, leak_in
from hprof.analysis.account.leaks.verdict import Verdict, verdict_on
from hprof.analysis.account.processes import Process
from hprof.analysis.account.runs import Run, importance
from hprof.analysis.account.trend import Trend
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.inspection.savings import Saving, of_one_moment
from hprof.analysis.suspects.advice import Advice
from hprof.analysis.suspects.suspect import Suspect
from hprof.dumpfile.model import Site
from hprof.dumpfile.schema import TABLES

_DEFAULT_FACTS = {
    "pid": 0,
    "program": "",
    "rss_bytes": 0,
    "limit_bytes": None,
    "limit_kind": None,
    "reason": "manual",
}
# Keys that only the analysis uses.
_EVIDENCE = ("worker", "workers", "uncaught", "oom_kills", "exit_status", "application", "my_code")
_MOST_OTHER_GROWERS = 2


class Others(NamedTuple):
    """The folder's deaths, and the first suspect of each process of the run."""

    deaths: list[Deaths]
    first_suspects: dict[Process, Finding | None]


@dataclass(frozen=True, eq=False)
class ProcessAccount:
    analysis: FileAnalysis  # of the process's dump; of its recorder file if it left no dump
    profile: Profile  # that file's, perhaps filtered
    known: Process | None = None  # if more is known of the process than that file says
    folder: Folder | None = None  # if it was chosen from one

    def filtered(self, **conditions: object) -> Self:
        """A view with only the samples that pass a `SampleFilter`."""
        profile = self.profile.filtered(**conditions)
        return self if profile.filters == self.profile.filters else replace(self, profile=profile)

    @cached_property
    def process(self) -> Process:
        return self.known or Process([File(self.analysis.contents, has_details=True)])

    @property
    def run(self) -> Run | None:
        return self.folder.run if self.folder else None

    def facts(self) -> dict[str, Any]:
        """A copy of the process record, brought up to date by the recorder if that was left open."""
        facts = _DEFAULT_FACTS | self.analysis.contents.record("process")
        if self.process.reason == "killed":
            last = self.process.last.facts
            facts |= {key: value for key, value in last.items() if value and key != "consistent"}
        return {key: copy.deepcopy(value) for key, value in facts.items() if key not in _EVIDENCE}

    def latest_sites(self) -> list[Site]:
        """A recorder has no samples, so a filter can't be applied to its sites."""
        return ([] if self.profile.is_filtered else self.process.sites) or self.profile.sites()

    @cached_property
    def findings(self) -> list[Finding]:
        """The process's suspects. Under a filter, those with samples that pass, with just their sites."""
        if not self.profile.is_filtered:
            return self._unfiltered
        return [kept for each in self._unfiltered if (kept := each.filtered(self.profile.filters))]

    @cached_property
    def _unfiltered(self) -> list[Finding]:
        """A leak goes before a cache that is still filling."""
        leak = self.verdict.leak
        first = leak.finding if leak and leak.goes_on else None
        return sorted(self._found, key=lambda each: each is not first)

    @cached_property
    def verdict(self) -> Verdict:
        return verdict_on(self.process, self._found)

    @property
    def workers(self) -> int:
        """How many like it its parent has, by its own count or else by the folder's."""
        return self.process.facts.get("workers") or (self.run.count_workers(self.process) if self.run else 0)

    def trend_of(self, process: Process) -> Trend | None:
        """Beside a leak, a process's rate is that of its first suspect. Its timeline has its warm-up too."""
        first = self.others.first_suspects[process]
        if self.verdict.leak and first and first.suspect.is_growing and (growth := first.suspect.growth):
            return Trend(
                process is not self.process or self.verdict.leak.goes_on, growth.bytes, growth.seconds
            )
        return process.trend

    @cached_property
    def _found(self) -> list[Finding]:
        _ = self.analysis.types  # this takes the most room, so it goes before anything else is decoded
        return self._with_copies(self.process, findings_of(self.process, self._suspects_of))

    @cached_property
    def family(self) -> Family | None:
        """The forked workers that copied much of what they inherited, and their parent."""
        return copying_family(self.run.processes if self.run else [self.process], self.process)

    @cached_property
    def _copies(self) -> list[Finding]:
        return copies_of(self.family, self.analysis) if self.family else []

    def _with_copies(self, process: Process, findings: list[Finding]) -> list[Finding]:
        if self.family and is_in(process, self.family):
            return with_copies(process, self.family, findings, self._copies)
        return findings if process is self.process else with_own_copies(process, findings)

    def _suspects_of(self, file: File) -> list[Suspect]:
        if file is (self.process.dump or self.process.last):
            return self.analysis.suspects
        suspects = suspects_in(file, self._other_savings)
        return suspects_by_line(file) if suspects is None else suspects

    def all_findings(self) -> list[tuple[Process, Finding]]:
        """The suspects in the order in which they are told: this process's, then other growers' first."""
        others = ((each, self.others.first_suspects[each]) for each in self.other_growers)
        own = [(self.process, finding) for finding in self.findings]
        if self.family and not is_in(self.process, self.family) and not self.profile.is_filtered:
            own += [(self.family.members[0], finding) for finding in self._copies]
        return [
            *own,
            *((process, each) for process, each in others if each and self._is_news(each)),
        ]

    def _is_news(self, other: Finding) -> bool:
        """Workers are mostly alike, and the list of processes shows what each has."""
        if other.suspect.kind == "copied":
            return False
        if (leak := self.verdict.leak) and leak.finding:
            return other.suspect.is_growing and not is_same(leak.finding, other)
        return other.suspect.is_growing or not any(is_same(each, other) for each in self.findings)

    def advice(self) -> list[Advice]:
        """The remedies of all suspects, in their order, and then what plugins advise."""
        remedies = (each for _, finding in self.all_findings() for each in finding.suspect.advice)
        savings = (
            Advice(each.kind, each.bytes, f"{each.sentence} {each.change}", each.path)
            for each in self.savings
        )
        return [*remedies, *savings]

    @cached_property
    def savings(self) -> list[Saving]:
        """What `main()` kept is gone by the exit, so the dumps that the suspects are from count too."""
        if self.profile.is_filtered:
            return []
        files = dict.fromkeys(each.file for each in self._found)
        return of_one_moment([self.analysis.savings, *(self._other_savings.get(file, []) for file in files)])

    @cached_property
    def _other_savings(self) -> dict[File, list[Saving]]:
        return {}

    @property
    def victim(self) -> Process | None:
        """Another process that died of a shortage of memory which this one's dump tells of."""
        if self.run is None or self.process.ending.is_death_for_memory:
            return None
        dead = (each for each in self.run.processes if each.ending.is_death_for_memory)
        victims = (each for each in dead if self.run.culprit(each) is self.process)
        return max(victims, key=lambda each: each.last.time_ns, default=None)

    @cached_property
    def others(self) -> Others:
        if self.folder is None:
            return Others([], {})
        first = FirstSuspects(self.folder, self._unfiltered, self._with_copies)
        for process in self.other_growers:
            first.of(process)
        deaths = deaths_in(self.folder, first)
        firsts = {process: first.of(process) for process in self.folder.run.processes}
        if (leak := self.verdict.leak) and leak.finding:
            for process, known in firsts.items():
                if process is not self.process and not (known and known.suspect.is_growing):
                    firsts[process] = leak_in(process, leak.finding) or known
        return Others(deaths, firsts)

    @cached_property
    def other_growers(self) -> list[Process]:
        """The run's other processes that grow or grew, whose first suspects are told with the leader's."""
        others = self.run.processes[1:] if self.run and not self.profile.is_filtered else []
        growing = (each for each in others if each.trend)
        return sorted(growing, key=importance, reverse=True)[:_MOST_OTHER_GROWERS]

    def collections(self) -> list[dict[str, int]]:
        """The garbage collections that its dump and its last file have, by time."""
        columns, by_time = TABLES["collections"], {}
        for contents in (self.analysis.contents, self.process.last.details):
            table = contents.table("collections")
            for values in zip(*(table[column].tolist() for column in columns), strict=True):
                by_time[values[0]] = dict(zip(columns, values, strict=True))
        return [by_time[time] for time in sorted(by_time)]

"""One run of a program: its processes, and which of them a reader has come for."""

from collections.abc import Sequence
from functools import cached_property

from hprof.analysis.account import thresholds
from hprof.analysis.account.aftermath import kill_counts
from hprof.analysis.account.copies.family import total_bytes
from hprof.analysis.account.endings import has_grown
from hprof.analysis.account.leaks.evidence import has_dump_of_leak, last_warning
from hprof.analysis.account.processes import Process
from hprof.analysis.allocations.sites import merge_sites
from hprof.dumpfile.model import Site


class Run:
    def __init__(self, name: str, processes: list[Process]) -> None:
        self.name = name
        self.processes = processes

    def name_workers(self) -> None:
        by_pid = {process.pid: process for process in self.processes}
        for process in sorted(self.processes, key=lambda each: each.facts.get("start_ns", 0)):
            if parent := by_pid.get(process.facts.get("parent_pid", -1)):
                process.take_program_from(parent)

    @property
    def rss_bytes(self) -> int:
        """With shared pages counted once."""
        return total_bytes(self.processes)

    @cached_property
    def merged_sites(self) -> list[Site]:
        return merge_sites(site for process in self.processes for site in process.sites)

    @cached_property
    def unrecorded_kills(self) -> int:
        """How many more kills its cgroup counted than its processes' files account for."""
        readings = kill_counts(self.processes)
        counters = {name: [count for same, count, _ in readings if same == name] for name, _, _ in readings}
        kills = sum(max(counts) - min(counts) for counts in counters.values())
        deaths = sum(each.ending.is_death and each.ending.is_abrupt for each in self.processes)
        return max(kills - deaths, 0)

    def count_workers(self, process: Process) -> int:
        """How many running processes of its program its parent has; 0 if that is not of this run."""
        parent = process.facts.get("parent_pid")
        if not any(each.pid == parent for each in self.processes):
            return 0
        running = (each for each in self.processes if each.ending.how == "running")
        return sum(
            (each.facts.get("parent_pid"), each.program) == (parent, process.program) for each in running
        )

    def shortages(self) -> list[Process]:
        """The processes that were short of memory when last seen, or that dumped before a kill of another."""
        return [
            each
            for each in self.processes
            if (each.ending.is_short_of_memory and not each.ending.is_dismissed)
            or (any(file.is_out_of_memory for file in each.files) and self.unrecorded_kills)
        ]

    def culprit(self, victim: Process) -> Process:
        """Under a shared limit, the kernel kills the largest process, but the one that grew has the dump."""
        if victim.last.facts.get("limit_kind") not in ("cgroup", "machine") or victim.ending.last_error:
            return victim
        times = range(victim.last.time_ns - thresholds.SAME_SHORTAGE_NS, victim.last.time_ns + 10**9)
        dumpers = [
            each
            for each in self._dumpers
            if any(file.reason == "near_limit" and file.time_ns in times for file in each.files)
        ]
        if dumpers in ([], [victim]):
            return victim
        dumper = max(dumpers, key=lambda each: (_gain(each), each.rss_bytes))
        # A process that hardly grew dumps when the one that did has not got to it.
        is_bystander = _gain(dumper) < _gain(victim) * thresholds.BYSTANDER_SHARE
        return victim if is_bystander and not dumper.trend else dumper

    @cached_property
    def _dumpers(self) -> list[Process]:
        return [each for each in self.processes if any(file.reason == "near_limit" for file in each.files)]

    def leader(self, candidates: Sequence[Process]) -> Process:
        """The cause of a death for memory, else the one that grows, else the one with the highest peak."""
        short = [each for each in self.shortages() if each in candidates]
        if not short:
            return _grower(candidates)
        victim = max(short, key=lambda each: (each.ending.is_death, each.last.time_ns))
        # Where a whole container is killed at once, chance decides who was seen last.
        together = [each for each in short if abs(each.last.time_ns - victim.last.time_ns) < 10**9]
        victim = max(together, key=lambda each: (each.ending.is_death, _gain(each), each.rss_bytes))
        return culprit if (culprit := self.culprit(victim)) in candidates else victim


def _grower(processes: Sequence[Process]) -> Process:
    """Workers leak alike, and a timeline hardly shows a slow leak. So one whose dump does is preferred."""
    first = max(processes, key=importance)
    if len(processes) == 1:
        return first
    is_growing = first.trend is not None and first.trend.goes_on
    peers = [each for each in processes if not (is_growing and has_grown(each.rss_bytes, first.rss_bytes))]
    if warned := {each: found[0].time_ns for each in peers if (found := last_warning(each))}:
        return max(warned, key=lambda each: (each.ending.how == "running", warned[each]))
    return next(filter(has_dump_of_leak, sorted(peers, key=importance, reverse=True)), first)


def importance(process: Process) -> tuple[bool, int, int]:
    """Growth that goes on ranks above any size. A worker that has only what it inherited is last."""
    if (trend := process.trend) and trend.goes_on:
        return True, trend.bytes, 0
    at_birth = process.sharing.forked_with_bytes + process.sharing.file_bytes
    adds_nothing = process.is_forked and not process.dump and not has_grown(at_birth, process.peak.rss_bytes)
    return False, -adds_nothing, process.peak.rss_bytes


def _gain(process: Process) -> int:
    first = next(iter(process.last.first_and_late_readings), None)
    return max(file.rss_bytes for file in process.files) - (first.rss_bytes if first else 0)

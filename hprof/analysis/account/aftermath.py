"""Gives each process of a folder what the others' files say of the time after it was last seen."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from hprof.analysis.account import thresholds
from hprof.analysis.account.endings import Aftermath
from hprof.analysis.account.processes import Process


class Surroundings:
    """When the processes of a folder were seen, and what they read of their cgroups' counts of kills."""

    def __init__(self, processes: Sequence[Process]) -> None:
        lives = sorted((each.facts.get("start_ns", 0), each.last.time_ns) for each in processes)
        self._pids = {(each.facts.get("run"), each.pid) for each in processes}
        self._starts = [start for start, _ in lives]
        # For each start, the last time that any process from then on was seen.
        self._seen_until = [*accumulate((seen for _, seen in reversed(lives)), max, initial=0)][::-1]
        self._counts: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for name, count, time_ns in sorted(kill_counts(processes), key=lambda reading: reading[2]):
            self._counts[name].append((time_ns, count))

    def after(self, process: Process) -> Aftermath:
        last_ns = process.last.time_ns
        successors_seen = self._seen_until[bisect_right(self._starts, last_ns)]
        is_outlived = (
            successors_seen > last_ns + thresholds.SUCCESSOR_NS
            or self._seen_until[0] > last_ns + thresholds.LONG_SILENCE_NS
        )
        counts = self._counts[process.facts["oom_kills"][0]] if "oom_kills" in process.facts else []
        first_after = bisect_right(counts, last_ns, key=lambda reading: reading[0])
        has_more_kills = 0 < first_after < len(counts) and counts[first_after][1] > counts[first_after - 1][1]
        has_parent = (process.facts.get("run"), process.facts.get("parent_pid")) in self._pids
        return Aftermath(is_outlived, has_more_kills, has_parent)


def kill_counts(processes: Sequence[Process]) -> set[tuple[str, int, int]]:
    """Each reading that their files have: the counter's name, its value and the time."""
    readings = (file.facts.get("oom_kills") for process in processes for file in process.files)
    return {(reading[0], reading[1], reading[2]) for reading in readings if reading}

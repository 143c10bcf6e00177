"""When a process that leaks will reach its limit."""

import numpy as np

from hprof.analysis.account.leaks import thresholds
from hprof.analysis.account.leaks.evidence import last_warning
from hprof.analysis.account.processes import Process
from hprof.dumpfile.facts import bytes_in_use

_SHARED_LIMITS = ("cgroup", "machine")


def seconds_to_limit(process: Process, bytes_per_second: float, since_ns: int) -> float | None:
    """From when it was last seen. None if it has no limit."""
    facts = process.last.facts
    if not facts.get("limit_bytes"):
        return None
    if facts.get("limit_kind") in _SHARED_LIMITS:  # the other workers fill it too
        warned = _pace_of_warning(process)
        bytes_per_second = max(
            bytes_per_second, _pace_of_use(process, since_ns) if warned is None else warned
        )
    return max(int(facts["limit_bytes"]) - bytes_in_use(facts), 0) / bytes_per_second


def _pace_of_warning(process: Process) -> float | None:
    """At which the last warning saw the limit fill; 0 if that was only by its own leak."""
    if (found := last_warning(process)) is None or not found[1].seconds_to_limit:
        return None
    facts, warning = found[0].facts, found[1]
    pace = ((facts.get("limit_bytes") or 0) - bytes_in_use(facts)) / found[1].seconds_to_limit
    return pace if pace > warning.bytes_per_second * thresholds.SHARED_PACE_FACTOR else 0


def _pace_of_use(process: Process, since_ns: int) -> float:
    """The least at which the limit filled in any third of the time, so that no single step counts."""
    readings = [each for each in process.own_readings if each.time_ns >= since_ns and each.used_bytes]
    if len(readings) < 2:
        return 0
    seconds = np.array([each.time_ns - readings[0].time_ns for each in readings]) / 1e9
    kept = np.minimum.accumulate([each.used_bytes for each in reversed(readings)])[::-1]
    edges = np.linspace(0, seconds[-1], 4)
    return float(np.diff(np.interp(edges, seconds, kept)).min() / edges[1])

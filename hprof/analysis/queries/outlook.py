"""Where a running process's memory is heading, by the rules that a report applies to the same evidence."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.account.files import File, Reading
from hprof.analysis.account.processes import Process
from hprof.analysis.account.trend import is_steady
from hprof.analysis.allocations.lines import line_key
from hprof.analysis.queries import thresholds
from hprof.analysis.suspects.course import rise_of
from hprof.analysis.suspects.finding import find_suspects
from hprof.analysis.suspects.thresholds import LEAST_BYTES
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Frame


class Pace(NamedTuple):
    """Memory has grown at this rate for so long."""

    bytes_per_second: float = 0
    seconds: float = 0

    def beside(self, other: "Pace") -> "Pace":
        return Pace(self.bytes_per_second + other.bytes_per_second, max(self.seconds, other.seconds))


class Outlook(NamedTuple):
    """`seconds` is the time that the course is of. `bytes` were gained in it; `lines` are those that grow.

    A process that "rose" gained memory lately, but not in a way that shows it will go on.
    """

    course: Literal["growing", "rose", "steady", "too_early"] = "too_early"
    bytes: float = 0
    seconds: float = 0
    lines: Mapping[Frame | None, Pace] = {}

    @property
    def pace(self) -> Pace:
        return Pace(self.bytes / self.seconds, self.seconds) if self.course == "growing" else Pace()


def outlook_of(contents: Contents) -> Outlook:
    """Of a recorder file, or of a dump without objects."""
    process = Process([File(contents, has_details=True)])
    readings = process.own_readings
    if not readings or readings[-1].time_ns - readings[0].time_ns < thresholds.LEAST_LIFE_NS:
        return Outlook()
    resident = _by_resident_memory(readings)
    if not (lines := _growing_lines(contents, readings[0].time_ns)):
        return resident
    rate, seconds = reduce(Pace.beside, lines.values())
    if 0 < resident.pace.seconds <= seconds:  # it is the resident memory that meets the limit
        rate = resident.pace.bytes_per_second
    return Outlook("growing", rate * seconds, seconds, lines)


def _by_resident_memory(readings: Sequence[Reading]) -> Outlook:
    """In the second half of its life. It has no sampling error, and shows what many lines add up to."""
    middle_ns, end_ns = (readings[0].time_ns + readings[-1].time_ns) // 2, readings[-1].time_ns
    late = readings[max(number for number, each in enumerate(readings) if each.time_ns <= middle_ns) :]
    rise, seconds = late[-1].rss_bytes - late[0].rss_bytes, (end_ns - middle_ns) / 1e9
    if is_steady(readings):
        may_grow = rise >= max(thresholds.LEAST_RISE_BYTES, thresholds.LEAST_BYTES_PER_SECOND * seconds)
        return Outlook("too_early", rise, seconds) if may_grow else Outlook("steady", 0, seconds)
    times, sizes = np.array([each[:2] for each in late]).T
    return Outlook("growing" if rise_of(times, sizes, end_ns) >= LEAST_BYTES else "rose", rise, seconds)


def _growing_lines(contents: Contents, born_ns: int) -> dict[Frame | None, Pace]:
    """What grew only before a worker was forked is its parent's affair."""
    analysis = FileAnalysis(contents)
    lines: dict[Frame | None, Pace] = {}
    for suspect in find_suspects(contents, None, analysis.blocks):
        growth = suspect.growth
        if suspect.is_growing and suspect.sites and growth and growth.stop_ns > max(growth.start_ns, born_ns):
            line = line_key(analysis.user_code.location(suspect.sites[0].stack))
            lines[line] = lines.get(line, Pace()).beside(Pace(growth.bytes / growth.seconds, growth.seconds))
    return lines


def seconds_to_limits(processes: Sequence[tuple[Mapping[str, Any], float]]) -> list[float | None]:
    """For each process of one service, given its facts and its bytes a second. None if it does not grow.

    All that share a container or a machine fill it together.
    """

    def pool(facts: Mapping[str, Any]) -> object:
        is_shared = facts.get("limit_kind") in ("cgroup", "machine")
        return (facts["limit_kind"], facts.get("limit_bytes")) if is_shared else id(facts)

    def seconds_left(facts: Mapping[str, Any]) -> float:
        together = sum(max(rate, 0) for other, rate in processes if pool(other) == pool(facts))
        return float(max(facts["limit_bytes"] - facts.get("used_bytes", 0), 0) / together)

    return [
        seconds_left(facts) if rate > 0 and facts.get("limit_bytes") else None for facts, rate in processes
    ]

"""What the run's other processes have of a leak that one of them is known to have."""

from dataclasses import replace

from hprof.analysis.account.findings.finding import Finding
from hprof.analysis.account.processes import Process
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.suspects.course import Course
from hprof.analysis.suspects.growth import Growth
from hprof.analysis.suspects.unowned import lines_of
from hprof.dumpfile.model import Frame


def is_same(one: Finding, other: Finding) -> bool:
    """Whether two processes have it in the same holder; or from the same stack, if a holder is unknown."""
    if one.holder and other.holder:
        return one.holder == other.holder
    stacks = {site.stack for site in one.suspect.sites}
    return any(site.stack in stacks for site in other.suspect.sites)


def leak_in(process: Process, leak: Finding) -> Finding | None:
    """What the same stacks hold there, if that is much. Its recorder file alone may not show it to grow."""
    file, growth = process.last, leak.suspect.growth
    stacks = {site.stack for site in leak.suspect.sites}
    lines = lines_of([site for site in file.own_sites if site.stack in stacks], file.lines)
    if not (lines and growth and file.is_recorder):
        return None
    line = max(lines, key=lambda each: each.bytes)
    start_ns = max(growth.start_ns, process.facts.get("start_ns", 0))
    if file.time_ns <= start_ns or not _has_risen_lately(process, stacks, start_ns):
        return None
    grown = Growth(start_ns, file.time_ns, line.bytes)
    return Finding(replace(line, course=Course.GROWING, is_growing=True, growth=grown), file)


def _has_risen_lately(process: Process, stacks: set[tuple[Frame, ...]], start_ns: int) -> bool:
    """Whether one of the stacks reached its peak in the later half of the time."""
    table, profile = process.last.details.table("site_times"), Profile(process.last.details)
    late = table["stack"][table["peak_ns"] >= (start_ns + process.last.time_ns) // 2]
    return any(profile.stack(stack) in stacks for stack in late)

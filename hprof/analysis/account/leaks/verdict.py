"""Decides whether a process is leaking, by its findings and by what it has warned of."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from hprof.analysis.account.findings.finding import Finding
from hprof.analysis.account.leaks import thresholds
from hprof.analysis.account.leaks.evidence import is_lasting, last_warning
from hprof.analysis.account.leaks.time_left import seconds_to_limit
from hprof.analysis.account.live_peak import bytes_by_site
from hprof.analysis.account.processes import Process
from hprof.analysis.allocations.leak_warning import LeakWarning
from hprof.analysis.owners.owner_sets import FEW
from hprof.analysis.suspects.course import Course
from hprof.analysis.suspects.growth import Growth
from hprof.dumpfile.facts import bytes_in_use


class Leak(NamedTuple):
    """`finding` is None if only a warning tells of it. `seconds_to_limit` is None unless it `goes_on`."""

    finding: Finding | None
    bytes_per_second: float
    goes_on: bool
    seconds_to_limit: float | None


class Verdict(NamedTuple):
    """`bounded` is what a warning was of, if that turns out to be a container with a bound."""

    leak: Leak | None = None
    bounded: Finding | None = None


def verdict_on(process: Process, findings: Sequence[Finding]) -> Verdict:
    """Where the process's end is the story, growth is called a leak only if it was warned of."""
    held = [each for each in findings if each.when == "now" and each.suspect.kind not in ("free", "copied")]
    growing = [each for each in held if each.suspect.is_growing and not _is_bounded(each)]
    file, warning = last_warning(process) or (None, None)
    if warning and (finding := _holder_of(warning, growing)):
        return Verdict(_leak(process, finding))
    bounded = warning and _holder_of(warning, [each for each in held if _is_bounded(each)])
    if growing and not _has_ended(process) and is_lasting(growing[0].suspect, growing[0].file):
        return Verdict(_leak(process, growing[0]), bounded)
    if file is None or warning is None or bounded:
        return Verdict(None, bounded)
    # No one holder has enough of it; or a dump shows that it has stopped, or been freed.
    live = sum(site.live_bytes for site in file.sites if warning.is_of(site.stack))
    is_there = live >= warning.bytes * thresholds.LEAST_SHARE_OF_WARNED
    goes_on = is_there and file is process.dump and not _has_ended(process)
    left = seconds_to_limit(process, warning.bytes_per_second, warning.since_ns) if goes_on else None
    return Verdict(Leak(None, warning.bytes_per_second, goes_on, left))


def _leak(process: Process, finding: Finding) -> Leak | None:
    if (growth := finding.suspect.growth) is None or not growth.bytes:
        return None
    pace = growth.bytes / growth.seconds
    goes_on = not _has_ended(process) and _has_kept_pace(process, finding, growth)
    return Leak(finding, pace, goes_on, seconds_to_limit(process, pace, growth.start_ns) if goes_on else None)


def _has_ended(process: Process) -> bool:
    return process.ending.is_gone or process.ending.last_error is not None or process.last.is_out_of_memory


def _is_bounded(finding: Finding) -> bool:
    """Whether it will stop in good time. Many containers that each have a bound may still grow in number."""
    suspect, facts = finding.suspect, finding.file.facts
    if suspect.course is Course.FULL:
        return True
    if suspect.bound is None or (suspect.count > FEW and not suspect.is_chain):
        return False
    when_full = suspect.bytes * suspect.bound / max(suspect.length, 1)
    room = facts["limit_bytes"] - bytes_in_use(facts) if facts.get("limit_bytes") else math.inf
    return bool(when_full < min(room * thresholds.CACHE_SHARE_OF_ROOM, thresholds.LARGEST_CACHE_BYTES))


def _holder_of(warning: LeakWarning, findings: Sequence[Finding]) -> Finding | None:
    def amount(finding: Finding) -> int:
        return sum(site.live_bytes for site in finding.suspect.sites if warning.is_of(site.stack))

    return max(filter(amount, findings), key=amount, default=None)


def _has_kept_pace(process: Process, finding: Finding, growth: Growth) -> bool:
    """Since its last sample. The recorder file has what its stacks have gained since the dump."""
    then, now = bytes_by_site(finding.file.sites), bytes_by_site(process.last.sites)
    gained = sum(now[key] - then[key] for key in bytes_by_site(finding.suspect.sites))
    due = growth.bytes / growth.seconds * (process.last.time_ns - growth.stop_ns) / 1e9
    interval = finding.file.details.record("sampling").get("interval", 0)
    if due < max(thresholds.LEAST_SAMPLES_DUE * interval, growth.bytes):
        return gained > -finding.suspect.bytes / 2
    return gained >= due * thresholds.LEAST_PACE

"""Finds what a family's workers copied, and gives that its place among a process's other findings."""

from collections.abc import Sequence
from contextlib import suppress

from hprof.analysis.account.copies import thresholds
from hprof.analysis.account.copies.family import Family, copying_family
from hprof.analysis.account.copies.refills import refilled_bytes
from hprof.analysis.account.copies.suspects import CopiedObjects, without_objects
from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.account.files import File
from hprof.analysis.account.findings.finding import Finding
from hprof.analysis.account.processes import Process
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.rss.sharing import PrivatePages
from hprof.analysis.suspects.suspect import Suspect
from hprof.errors import DumpError


def copies_of(family: Family, at_hand: FileAnalysis | None) -> list[Finding]:
    """Largest first. Without `at_hand`, no object graph is read; with it, at most one more."""
    found: list[Finding] = []
    left = family.copied_bytes
    pages = PrivatePages([each.sharing_file.details for each in family.workers if at_hand])
    if at_hand and pages and (file := _best_dump(family, at_hand.contents.path)):
        with suppress(DumpError, MemoryError):  # `hprof run` reports under the program's own limit
            analysis = at_hand if file.path == at_hand.contents.path else FileAnalysis.of_file(file.path)
            objects = CopiedObjects(family, pages, analysis)
            found = [Finding(each, file) for each in objects.suspects()]
            left -= round(objects.found_bytes)
    if left > family.copied_bytes / 2:
        left -= sum(map(refilled_bytes, family.workers))
        if unknown := without_objects(family, left):
            found.append(Finding(unknown, family.workers[0].sharing_file))
    for each in found:
        each.suspect.workers = len(family.workers)
    return sorted(found, key=lambda each: -each.suspect.bytes)


def _best_dump(family: Family, path_at_hand: str) -> File | None:
    """The one that has the most of what the workers inherited. Their parent may have let go of it since."""

    def merit(file: File) -> float:
        profile, samples = Profile(file.details), file.details.table("samples")
        is_old = profile.is_block & (samples["time_ns"] <= family.last_fork_ns)
        inherited = float((profile.weights * samples["size"])[is_old].sum()) + 1
        inherited *= 1 if file.outline.complete else thresholds.GOOD_ENOUGH_SHARE / 2
        return inherited / thresholds.GOOD_ENOUGH_SHARE if file.path == path_at_hand else inherited

    dumps = (file for each in family.members for file in (each.dump, each.high_dump) if file)
    return max((file for file in dumps if file.details.has_graph), key=merit, default=None)


def with_copies(
    process: Process, family: Family, findings: Sequence[Finding], copies: Sequence[Finding]
) -> list[Finding]:
    """Copies end with what there is to copy, so a leak goes first unless they are what filled the memory."""
    has_other_cause = process.ending.is_short_of_memory and not family.has_filled_memory

    def goes_before(copied: Suspect, finding: Finding) -> bool:
        other = finding.suspect
        if other.kind == "copied":
            return False
        if not has_other_cause and _is_baseline(finding, family):
            return copied.bytes >= other.bytes * thresholds.SHARE_OF_BASELINE
        is_small = other.bytes < copied.bytes * thresholds.LAST_STRAW_SHARE
        # A recorder file seldom shows which of its lines grows.
        is_unsure = (
            finding.file.is_recorder and finding.when == "now" and process.trend and process.trend.goes_on
        )
        if other.is_growing or is_unsure:
            return is_small and family.has_filled_memory
        return is_small if other.may_grow else copied.bytes >= other.bytes * thresholds.SHARE_OF_OTHER

    merged = list(findings)
    for each in copies:
        ahead = (at for at, other in enumerate(merged, 1) if not goes_before(each.suspect, other))
        merged.insert(max(ahead, default=0), each)
    return merged


def _is_baseline(finding: Finding, family: Family) -> bool:
    """Whether it was there before the forks, and so is no leak but what the workers were to inherit."""
    suspect, file = finding.suspect, finding.file
    if finding.is_of_live_peak or suspect.kind == "free":
        return False
    if len(suspect.rows):
        samples = file.details.table("samples")
        sizes = (Profile(file.details).weights * samples["size"])[suspect.rows]
        later = sizes[samples["time_ns"][suspect.rows] > family.first_fork_ns].sum()
        return bool(later <= sizes.sum() * thresholds.LATER_SHARE_OF_BASELINE * (not suspect.is_growing))
    table, profile = file.details.table("site_times"), Profile(file.details)
    later = {profile.stack(stack) for stack in table["stack"][table["peak_ns"] > family.first_fork_ns]}
    return not suspect.is_growing and not any(site.stack in later for site in suspect.sites)


def with_own_copies(process: Process, findings: list[Finding]) -> list[Finding]:
    """For a worker of some other family or run, by its own files alone."""
    family = copying_family([process], process)
    return with_copies(process, family, findings, copies_of(family, None)) if family else findings

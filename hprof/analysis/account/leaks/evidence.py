"""Which growth is a leak. A process's files can be asked that without reading an object graph."""

from hprof.analysis.account.files import File
from hprof.analysis.account.leaks import thresholds
from hprof.analysis.account.processes import Process
from hprof.analysis.allocations.blocks import Blocks
from hprof.analysis.allocations.leak_warning import LeakWarning, warning_in
from hprof.analysis.suspects.finding import find_suspects
from hprof.analysis.suspects.suspect import Suspect

# A collection frees garbage, and the other two come to an end by themselves.
_NEVER_LEAKS = ("garbage", "free", "copied")


def last_warning(process: Process) -> tuple[File, LeakWarning] | None:
    found = ((file, warning_in(file.details)) for file in reversed(process.files) if file.reason == "leak")
    return next(((file, warning) for file, warning in found if warning), None)


def is_lasting(suspect: Suspect, file: File) -> bool:
    """Whether its growth is a leak by that file's evidence alone."""
    growth = suspect.growth
    if not (suspect.is_growing and growth) or growth.is_loading:
        return False
    least = thresholds.LEAST_SECONDS_IF_RECORDED if file.is_recorder else thresholds.LEAST_SECONDS
    return growth.seconds >= least and suspect.kind not in _NEVER_LEAKS and not suspect.is_being_built


def has_dump_of_leak(process: Process) -> bool:
    """Of a process that may still be running. A container's bound is not known here."""
    if (dump := process.dump) is None or process.ending.is_gone:
        return False
    lines = find_suspects(dump.details, None, Blocks(dump.details, None, dump.user_code))
    return any(is_lasting(each, dump) for each in lines)

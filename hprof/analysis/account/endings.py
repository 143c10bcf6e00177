"""Decides how a process ended. Each answer but `unknown` rests on something that a file records."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from hprof.analysis.account import thresholds
from hprof.analysis.account.files import File
from hprof.analysis.suspects.thresholds import LEAST_BYTES
from hprof.dumpfile.endings import Witness
from hprof.dumpfile.facts import bytes_in_use, is_at_limit

How = Literal["exited", "running", "out_of_memory", "signal", "unknown"]

# A program that has shut down in order often passes on the signal that asked it to.
_REQUESTS_TO_STOP = (1, 2, 15)  # SIGHUP, SIGINT and SIGTERM
_KILLING_LIMITS = ("cgroup", "machine")
SIGKILL = 9


class Aftermath(NamedTuple):
    """What the files of other processes say of the time after one was last seen."""

    is_outlived: bool = False
    has_more_kills: bool = False  # the count of its cgroup has risen
    has_parent: bool = False  # a process of its run started it


@dataclass(frozen=True)
class Ending:
    how: How
    witness: Witness
    is_gone: bool = False  # known to be so, whether or not it is known how
    is_abrupt: bool = False  # it ran no exit handlers
    is_short_of_memory: bool = False  # when it was last seen
    last_error: File | None = None  # the dump of a MemoryError, if the process did not get past that
    is_dismissed: bool = False  # another process of the program ended it on purpose
    may_be_dismissed: bool = False  # its file is of a kind that would not say so

    @property
    def signal(self) -> int | None:
        """The kernel's out-of-memory killer has only one."""
        return self.witness.signal or (SIGKILL if self.is_kill else None)

    @property
    def is_kill(self) -> bool:
        """Whether the kernel killed it for lack of memory."""
        if self.how != "out_of_memory" or self.witness.exit_status is not None:
            return False
        return self.is_abrupt or bool(self.witness.oom_kill)

    @property
    def is_death(self) -> bool:
        return self.is_gone and self.how != "exited" and not (self.is_dismissed or self.may_be_dismissed)

    @property
    def is_death_for_memory(self) -> bool:
        return self.is_death and self.is_short_of_memory


def ending_of(files: Sequence[File], last: File, witness: Witness, aftermath: Aftermath) -> Ending:
    """`files` are one process's, oldest first, and `last` is the one that knows of its last moment."""
    has_exited = last.reason == "exit"
    error = _last_error(files, last, witness)
    is_seen = witness.signal is not None or witness.exit_status is not None
    ending = Ending(
        "unknown",
        witness,
        is_gone=has_exited or is_seen,
        is_abrupt=last.reason == "killed",
        is_short_of_memory=error is not None or _is_short(last),
        last_error=error,
    )
    if last.reason == "running" and not is_seen:
        return replace(ending, how="running", last_error=None, is_short_of_memory=_is_short(last))
    if witness.sender not in (None, last.facts.get("pid")):
        return replace(ending, how="signal", is_dismissed=True)
    if witness.oom_kill and witness.sender is None:
        by_error = error if witness.exit_status is not None else None
        return replace(
            ending, how="out_of_memory", is_gone=True, is_short_of_memory=True, last_error=by_error
        )
    if (has_exited and _uncaught(files) == "MemoryError") or (error and witness.exit_status):
        return replace(ending, how="out_of_memory", is_short_of_memory=True)
    if witness.signal is not None and not (has_exited and witness.signal in _REQUESTS_TO_STOP):
        is_open = witness.signal == SIGKILL and witness.sender is None and witness.oom_kill is None
        is_kill = is_open and _was_killed_at_limit(last, aftermath)
        return replace(ending, how="out_of_memory" if is_kill else "signal")
    if ending.is_gone:
        return replace(ending, how="exited", is_short_of_memory=error is not None)
    if last.reason != "killed":
        return ending
    if witness.oom_kill is None and _was_killed_at_limit(last, aftermath):
        return replace(ending, how="out_of_memory", is_gone=True, is_short_of_memory=True, last_error=None)
    # The releases that wrote no `oom_kills` did not note a parent's signal either.
    is_moot = aftermath.has_parent and "oom_kills" not in last.facts and not ending.is_short_of_memory
    return replace(
        ending, is_gone=last.outline.is_original or aftermath.is_outlived, may_be_dismissed=is_moot
    )


def has_grown(before: int, after: int) -> bool:
    return after > before * thresholds.GROWN_FACTOR + LEAST_BYTES


def _uncaught(files: Sequence[File]) -> str | None:
    """The exception that ended the process, "" for none, or None if its files don't say."""
    return next((file.facts.get("uncaught") for file in files if file.reason == "exit"), None)


def _last_error(files: Sequence[File], last: File, witness: Witness) -> File | None:
    """A program that is refused memory may hang at its limit until it is killed: that is no recovery."""
    error = next((file for file in reversed(files) if file.reason == "memory_error"), None)
    if error is None or _uncaught(files) == "MemoryError":
        return error
    if witness.exit_status == 0 or (_uncaught(files) == "" and witness.exit_status is None):
        return None
    patience = thresholds.WINDING_UP_NS + error.rss_bytes * thresholds.WINDING_UP_NS_PER_BYTE
    is_stuck = last.reason == "killed" and is_at_limit(last.facts)
    is_prompt = last.time_ns - error.time_ns <= patience
    return error if (is_prompt or is_stuck) and not has_grown(error.rss_bytes, last.rss_bytes) else None


def _is_short(last: File) -> bool:
    if last.is_out_of_memory:
        return True
    least = (last.facts.get("limit_bytes") or 0) * thresholds.LEAST_SHARE_OF_MACHINE
    is_bystander = last.facts.get("limit_kind") == "machine" and last.rss_bytes < least
    return last.is_recorder and is_at_limit(last.facts) and not is_bystander


def _was_killed_at_limit(last: File, aftermath: Aftermath) -> bool:
    """Whether the heartbeat stops at a limit that kills: with that used up, or with a kill counted."""
    if last.reason != "killed" or last.facts.get("limit_kind") not in _KILLING_LIMITS or not _is_short(last):
        return False
    used, since = bytes_in_use(last.facts), last.time_ns - thresholds.LAST_RISE_NS
    before = min(
        (each.used_bytes for each in last.first_and_late_readings if each.time_ns >= since), default=used
    )
    limit, rise = last.facts["limit_bytes"], used - before
    # The file may be a copy, of a process that lives on just below its limit.
    has_stopped = (
        last.outline.is_original or aftermath.is_outlived or rise >= limit * thresholds.LEAST_LAST_RISE
    )
    return aftermath.has_more_kills or (has_stopped and used + rise >= limit * thresholds.FULL_SHARE)

"""Says how a process stands or ended: as a report's first sentence, and in a word or two."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hprof.analysis.account.endings import SIGKILL
from hprof.analysis.account.files import File
from hprof.analysis.account.process_account import ProcessAccount
from hprof.analysis.account.processes import Process
from hprof.dumpfile.facts import bytes_in_use, is_at_limit
from hprof.report.formatting import size
from hprof.report.sentences import free_in
from hprof.report.wording.leak import is_leaking, was_leaking

# By Linux's numbers, which the platform that reads the dump may not share.
_SIGNAL_NAMES = """
    HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT
    CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS
"""
_SIGNALS = dict(enumerate(_SIGNAL_NAMES.split(), 1)) | {34: "RTMIN", 64: "RTMAX"}
_LIMITS = {
    "cgroup": "its container's limit",
    "address_space": "its address-space limit",
    "data": "its data limit",
    "machine": "the machine's memory",
    "config": "the configured limit",
}
_MOST_OF_USE = 0.85
MOMENTS = {
    "manual": "snapshot",
    "leak": "leaking",
    "peak": "at its peak",
    "near_limit": "near its limit",
    "memory_error": "out of memory",
}


class State(NamedTuple):
    words: str
    is_fatal: bool


def who(process: Process, workers: int = 0) -> str:
    among = f", one of {workers:,} workers" if workers > 1 else ""
    return f"{process.name} (pid {process.pid}{among})" if process.pid else process.name


def headline(account: ProcessAccount) -> str:
    process, leak = account.process, account.verdict.leak
    sentence = f"{who(process)} {what_happened(process)}."
    if leak and leak.goes_on:
        sentence = f"{who(process, account.workers)} {is_leaking(leak, process.last.facts)}."
    elif leak:
        sentence += f" {was_leaking(leak, process.ending.is_gone or process.ending.is_short_of_memory)}"
    if victim := account.victim:
        blame = f"The dump is of {who(process)}, which {what_happened(process)}."
        sentence = f"{who(victim)} {what_happened(victim)}. {blame}"
    sentence += _free_at_shortage(account)
    if (crowding := process.crowding) and (culprit := crowding.culprit):
        held = f"held {size(culprit.bytes)} of the {size(crowding.used_bytes)} in use"
        return f"{culprit.name} (pid {culprit.pid}) {held} when the container ran short. {sentence}"
    return sentence


def _free_at_shortage(account: ProcessAccount) -> str:
    first = next(iter(account.findings), None)
    if not (first and first.suspect.kind == "free" and account.process.ending.is_short_of_memory):
        return ""
    share = min(first.suspect.bytes / max(first.file.rss_bytes, 1), 1)
    return f" {share:.0%} of its memory was free, in {free_in(first.suspect)}."


def what_happened(process: Process) -> str:
    """What follows the process's name in a sentence."""
    ending, last = process.ending, process.last
    witness, at = ending.witness, _size_and_limit(last.facts)
    if ending.last_error:
        return _ran_out(ending.last_error) + _and_then(process)
    if ending.how == "out_of_memory":
        return _died_for_memory(process)
    if ending.how == "running":
        return f"is running with {at}"
    if witness.signal and ending.how == "signal":
        if witness.signal != SIGKILL or ending.is_dismissed:
            return f"was ended by {signal_name(witness.signal)}{_sender(process)} at {at}"
        not_kernel = " and not by the kernel's out-of-memory killer" * (witness.oom_kill is False)
        return f"was killed at {at}, by SIGKILL{_sender(process) or not_kernel}"
    if ending.how == "exited":
        status = f", and exit status {witness.exit_status}" if witness.exit_status else ""
        if ending.is_abrupt:
            return f"ended abruptly at {at}{status}"
        peak = f"peaked near {size(process.peak.rss_bytes)}, and " * process.has_left_peak
        return f"{peak}ended with {_rss(last.facts)}{status}"
    if last.reason == "near_limit":
        return f"was running out of memory at {_against_limit(last.facts)}"
    if last.is_recorder:
        return f"was last seen at {at}" + "; nothing tells how it ended" * ending.is_gone
    return f"{'peaked near' if last.reason == 'peak' else 'was using'} {_rss(last.facts)}"


def state(process: Process) -> State:
    ending, last = process.ending, process.last
    if ending.how == "out_of_memory" or ending.last_error:
        return State("out of memory", True)
    if ending.how == "signal":
        by = "its parent" if ending.is_dismissed else signal_name(ending.witness.signal or 0)
        return State(f"ended by {by}", ending.is_death)
    if ending.how == "unknown":
        words = "last seen" if last.is_recorder else MOMENTS.get(last.reason, last.reason.replace("_", " "))
        return State(words, ending.is_short_of_memory)
    return State("still running" if ending.how == "running" else "exited", False)


def limit_of(facts: Mapping[str, Any]) -> str:
    limit, which = facts.get("limit_bytes"), _LIMITS.get(facts.get("limit_kind") or "", "its limit")
    return f"{which} of {size(limit)}" if limit else which


def signal_name(number: int) -> str:
    return f"SIG{_SIGNALS[number]}" if number in _SIGNALS else f"signal {number}"


def _rss(facts: Mapping[str, Any]) -> str:
    """A file may have been cut before that."""
    return size(facts["rss_bytes"]) if facts.get("rss_bytes") else "an unknown size"


def _size_and_limit(facts: Mapping[str, Any]) -> str:
    rss, used = facts.get("rss_bytes", 0), bytes_in_use(facts)
    if not is_at_limit(facts):
        return _rss(facts)
    if rss < used * _MOST_OF_USE:
        return _against_limit(facts)
    return f"{size(rss)}, {'past' if used > facts['limit_bytes'] else 'near'} {limit_of(facts)}"


def _ran_out(file: File) -> str:
    if heap := file.outline.record("failed_request").get("heap"):
        return f"ran out of memory in its heap {heap}"
    return f"ran out of memory at {_against_limit(file.facts)}"


def _against_limit(facts: Mapping[str, Any]) -> str:
    """What counts against a limit may be far more than the RSS: mappings, or other processes."""
    if not facts.get("limit_bytes"):
        return _rss(facts)
    used = bytes_in_use(facts)
    if facts.get("rss_bytes", 0) >= used * _MOST_OF_USE:
        return f"{_rss(facts)}, against {limit_of(facts)}"
    what = "mapped" if facts.get("limit_kind") in ("address_space", "data") else "in use"
    return f"{_rss(facts)}, with {size(used)} {what} against {limit_of(facts)}"


def _and_then(process: Process) -> str:
    ending = process.ending
    if ending.how == "signal" and ending.witness.signal:
        return f", and was then ended by {signal_name(ending.witness.signal)}"
    return ", and exited" if ending.how == "exited" else ""


def _died_for_memory(process: Process) -> str:
    witness, facts = process.ending.witness, process.last.facts
    if not process.ending.is_kill:
        return _ran_out(process.dump if process.dump and process.dump.is_out_of_memory else process.last)
    seen = ": it ran out of memory" if witness.oom_kill else ""
    if facts.get("limit_kind") not in ("cgroup", "machine") or not facts.get("limit_bytes"):
        return f"was killed at {_size_and_limit(facts)}{seen}"
    if is_at_limit(facts) and not is_at_limit({**facts, "used_bytes": process.rss_bytes}):
        return f"was killed at {size(process.rss_bytes)}, when {limit_of(facts)} was used up{seen}"
    if not is_at_limit(facts):
        return f"was killed after it was last seen at {size(process.rss_bytes)}{seen}"
    return f"was killed at {size(facts['limit_bytes'])}, {_LIMITS[facts['limit_kind']]}{seen}"


def _sender(process: Process) -> str:
    sender = process.ending.witness.sender
    if sender is None:
        return ""
    if sender == process.pid:
        return " from itself"
    return " from its parent" if sender == process.facts.get("parent_pid") else f" from pid {sender}"

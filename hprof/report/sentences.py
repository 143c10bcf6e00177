"""The sentences that the views share: what happened, what a suspect is, what changed and where the RSS is."""

import signal
from collections.abc import Mapping
from typing import Any

from hprof.analysis.suspects.suspect import Suspect
from hprof.dumpfile.facts import is_at_limit
from hprof.report.formatting import counted, signed_size, size

_LIMITS = {
    "cgroup": "its container's limit",
    "address_space": "its address-space limit",
    "data": "its data limit",
    "machine": "the machine's memory",
    "config": "the configured limit",
}
_KILLING_LIMITS = ("cgroup", "machine")
_MIB = 1 << 20
_BUFFERS = ("str", "bytes", "bytearray", "mmap")


def what_happened(
    reason: str, process: Mapping[str, Any], ending: Mapping[str, Any], full_heap: str | None = None
) -> str:
    who = f"{process.get('program') or 'python'} (pid {process['pid']})"
    rss, limit = size(process["rss_bytes"]), process["limit_bytes"]
    which = _LIMITS.get(process.get("limit_kind") or "", "its limit")
    of_limit = f"{which} of {size(limit)}" if limit else which
    if reason == "killed":
        number, by_kernel = ending.get("signal"), ending.get("oom_kill")
        if number not in (None, signal.SIGKILL):
            return f"{who} was ended by {_signal_name(number)} at {rss}."
        if by_kernel:
            at = f"{size(limit)}, {which}" if limit else rss
            return f"{who} was killed at {at}: it ran out of memory."
        is_near = is_at_limit(process)
        at = f"{rss}, near {of_limit}" if is_near else rss
        if by_kernel is False and number is None:  # it left by a way that runs no exit handlers
            return f"{who} ended abruptly at {at}."
        if by_kernel is False:
            return f"{who} was killed at {at}, by SIGKILL and not by the kernel's out-of-memory killer."
        if is_near and process.get("limit_kind") in _KILLING_LIMITS:
            return f"{who} was killed at {size(limit)}, {which}."
        return f"{who} was killed at {at}."
    if reason == "near_limit":
        return f"{who} was running out of memory at {rss}, against {of_limit}."
    if reason == "memory_error" and full_heap:
        return f"{who} ran out of memory in its heap {full_heap}."
    if reason == "memory_error":
        return f"{who} ran out of memory at {rss}{f', against {of_limit}' if limit else ''}."
    phrase = {"exit": "ended with", "peak": "peaked near", "running": "is running with"}.get(
        reason, "was using"
    )
    return f"{who} {phrase} {rss}."


def what_it_is(suspect: Suspect, rss_bytes: int) -> str:
    amount = size(suspect.bytes)
    if 0 < suspect.bytes <= rss_bytes * 1.02:
        amount += f", {min(max(suspect.bytes / rss_bytes, 0.01), 1):.0%} of the process,"
    if suspect.kind == "native":
        return f"{amount} is native memory that no Python object owns"
    if suspect.kind == "allocated":
        return f"{amount} was allocated by one line and not freed"
    holders = _holders(suspect)
    if suspect.kind == "garbage":
        return f"{amount} is garbage in reference cycles, not yet collected: {holders}"
    if suspect.is_hidden_cycle:
        return f"{amount} is in cycles that the collector can't see, and will never free: {holders}"
    if suspect.is_frozen:
        return f"{amount} is garbage that gc.freeze() keeps from the collector: {holders}"
    if suspect.is_being_built:
        return f"{amount} is held by a call into C that has not returned yet: {holders}"
    if suspect.kind == "unrooted":
        return f"{amount} is kept alive by C code, which may have leaked references: {holders}"
    return f"{amount} is kept alive by {holders}"


def how_it_changed(owner: Mapping[str, Any]) -> str:
    """One of the `owners` of a diff."""
    text = (
        f"{signed_size(owner['growth_bytes'])}, from {size(owner['old_bytes'])} to {size(owner['new_bytes'])}"
    )
    if owner["old_count"] != owner["new_count"]:
        text += f" and from {owner['old_count']:,} to {counted(owner['new_count'], 'entry', 'entries')}"
    return text


def where_it_is(parts: dict[str, int]) -> str:
    """Such as "Where the 300 MiB is: objects 256 · native 19 · ...". Empty if the RSS is not known."""
    total = sum(parts.values())
    if total <= 0:
        return ""
    # Rounded so that the figures add up: the largest remainders go up.
    shown = {name: count // _MIB for name, count in parts.items()}
    for name in sorted(parts, key=lambda name: -(parts[name] % _MIB))[
        : round(total / _MIB) - sum(shown.values())
    ]:
        shown[name] += 1
    figures = " · ".join(f"{part_name(name)} {count:,}" for name, count in shown.items() if parts[name])
    return f"Where the {sum(shown.values()):,} MiB is: {figures}"


def fragmentation(parts: dict[str, int]) -> str | None:
    """A sentence, if much of the process is free memory that the allocators still hold."""
    free, total = parts.get("free", 0), sum(parts.values())
    if free < 16 * _MIB or free < total / 4:
        return None
    return (
        f"{free / _MIB:,.0f} MiB, {free / total:.0%} of the process, is fragmentation: "
        "freed memory that the allocators can reuse, but have not returned to the system."
    )


def part_name(key: str) -> str:
    return "free in allocators" if key == "free" else key


def _holders(suspect: Suspect) -> str:
    if suspect.is_chain:
        return f"{suspect.count:,} linked {suspect.type} objects"
    if suspect.is_estimate:
        return f"about {round(suspect.count, 2 - len(str(suspect.count))):,} {suspect.type} objects"
    has_entries = suspect.length and suspect.type not in _BUFFERS
    entries = f" with {counted(suspect.length, 'entry', 'entries')}" if has_entries else ""
    if suspect.count == 1:
        return f"one {suspect.type}{' object' if suspect.type in _BUFFERS else entries}"
    many = "threads" if suspect.type == "thread" else f"{suspect.type} objects"
    return f"{suspect.count:,} {many}{entries and f'{entries} in all'}"


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"

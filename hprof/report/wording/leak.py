"""Says that a process is leaking, how fast, and how long it has left."""

from collections.abc import Mapping
from typing import Any

from hprof.analysis.account.leaks.verdict import Leak
from hprof.report.formatting import counted, size

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))
_YEAR = 365 * 86_400


def is_leaking(leak: Leak, facts: Mapping[str, Any]) -> str:
    """What follows the process's name in a sentence."""
    words = f"is leaking {_rate(leak)}"
    if leak.seconds_to_limit is None:
        return words
    whose = "the machine's" if facts.get("limit_kind") == "machine" else "its"
    limit = f"{whose} {size(facts['limit_bytes'])} limit"
    if not leak.seconds_to_limit:
        return f"{words}, and is at {limit}"
    return f"{words}, and will reach {limit} in {_roughly(leak.seconds_to_limit)}"


def was_leaking(leak: Leak, is_gone: bool) -> str:
    return f"It had been leaking {_rate(leak)}{', but has not kept that up' * (not is_gone)}."


def _rate(leak: Leak) -> str:
    """In the warning's units, so that the two can be compared."""
    per_minute = leak.bytes_per_second * 60
    return f"{size(per_minute)}/min" if per_minute >= 100 << 10 else f"{size(per_minute * 60)}/h"


def _roughly(seconds: float) -> str:
    if seconds > _YEAR:
        return "more than a year"
    unit, length = next((each for each in _UNITS if seconds >= 1.5 * each[1]), ("second", 1))
    return f"about {counted(max(round(seconds / length), 1), unit)}"

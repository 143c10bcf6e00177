"""Says that a process is leaking, how fast, and how long it has left."""

from collections.abc import Mapping
from typing import Any

from hprof.analysis.account.leaks.verdict import Leak
from hprof.report.formatting import counted, rate, size

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))
_YEAR = 365 * 86_400


def is_leaking(leak: Leak, facts: Mapping[str, Any]) -> str:
    """What follows the process's name in a sentence."""
    words = f"is leaking {rate(leak.bytes_per_second)}"
    if leak.seconds_to_limit is None:
        return words
    amount = size(facts["limit_bytes"])
    limit = f"the machine's {amount}" if facts.get("limit_kind") == "machine" else f"its {amount} limit"
    if not leak.seconds_to_limit:
        return f"{words}, and has reached {limit}"
    return f"{words}, and will reach {limit} in {_roughly(leak.seconds_to_limit)}"


def was_leaking(leak: Leak, is_gone: bool) -> str:
    return f"It had been leaking {rate(leak.bytes_per_second)}{', but has not kept that up' * (not is_gone)}."


def _roughly(seconds: float) -> str:
    if seconds > _YEAR:
        return "more than a year"
    unit, length = next((each for each in _UNITS if seconds >= 1.5 * each[1]), ("second", 1))
    return f"about {counted(max(round(seconds / length), 1), unit)}"

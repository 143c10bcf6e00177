"""The table of processes that `hprof ps` prints, and that `hprof top` shows for a service."""

from collections.abc import Sequence

from hprof.analysis.queries import thresholds
from hprof.analysis.queries.service import Standing, seconds_left
from hprof.cli._remote.family import Member
from hprof.report.formatting import duration, printable, rate, size
from hprof.system import proc

_LONGEST_FORECAST_SECONDS = 30 * 86_400
_DEEPEST = 8


def process_table(rows: Sequence[tuple[Member, Standing]], with_limits: bool = True) -> list[str]:
    """The heading, and a line for each process. A master is followed by its workers."""
    services: list[list[Standing]] = []
    for member, standing in rows:
        if not (member.depth and services):
            services.append([])
        services[-1].append(standing)
    times = (seconds for service in services for seconds in seconds_left(service))
    cells = [("PID", "PROGRAM", "MEMORY", "LIMIT", "TREND")] + [
        (
            str(member.pid),
            _name(member, standing),
            size(standing.facts["rss_bytes"]),
            _limit(standing),
            "stopped; " * member.is_stopped + _trend(member, standing) + forecast(seconds),
        )
        for (member, standing), seconds in zip(rows, times, strict=True)
    ]
    a, b, c, d = (max(len(row[column]) for row in cells) for column in range(4))
    return [
        f"{pid:>{a}}  {name:{b}}  {rss:>{c}}  " + f"{limit:{d}}  " * with_limits + trend
        for pid, name, rss, limit, trend in cells
    ]


def forecast(seconds: float | None) -> str:
    if seconds is None or seconds > _LONGEST_FORECAST_SECONDS:
        return ""
    if seconds < 1:
        return ", at its limit"
    days = seconds / 86_400
    return f", full in {f'{days:.0f} days' if days >= 3 else duration(seconds)}"


def _name(member: Member, standing: Standing) -> str:
    name = standing.facts.get("program") or member.name
    if worker := standing.facts.get("worker"):
        name = f"{name} [{worker}]"
    branch = "  " * (min(member.depth, _DEEPEST) - 1) + "└ " if member.depth else ""
    return branch + printable(name)[:60]


def _limit(standing: Standing) -> str:
    facts = standing.facts
    if not (limit := facts.get("limit_bytes")):
        return "unknown"
    kind = printable(str(facts.get("limit_kind") or "limit")).replace("_", " ")
    return f"{facts.get('used_bytes', 0) / limit:.0%} of {size(limit)} ({kind})"


def _trend(member: Member, standing: Standing) -> str:
    outlook, pace = standing.outlook, standing.pace
    if not member.is_mine:
        return f"unknown: it belongs to uid {member.owner}"
    if pace.bytes_per_second:
        return f"growing {rate(pace.bytes_per_second)} for {duration(pace.seconds)}"
    if outlook is None and proc.age_ns(member.born) >= thresholds.LEAST_LIFE_NS:
        return "unknown: no recorder file could be read"
    if outlook is None or not outlook.seconds:
        return "too early to tell"
    if outlook.course == "steady":
        return f"steady for {duration(outlook.seconds)}"
    doubt = "too early to tell if that goes on" if outlook.course == "too_early" else "no steady growth"
    return f"up {size(outlook.bytes)} in {duration(outlook.seconds)}; {doubt}"

"""What happened in a process's life: its dumps, the limits that it passed, and the errors that it met."""

from collections.abc import Sequence
from typing import NamedTuple

from hprof.analysis.account.files import File, Reading


class Event(NamedTuple):
    """`kind` is the reason of the dump `file`, or "passed_limit". Passing a limit leaves no file."""

    time_ns: int
    kind: str
    rss_bytes: int
    limit_bytes: int | None
    file: File | None = None


def events_of(files: Sequence[File], readings: Sequence[Reading]) -> list[Event]:
    """Oldest first. Of the times that a limit was passed, only the first is told."""
    events = [
        Event(file.time_ns, file.reason, file.rss_bytes, file.facts.get("limit_bytes"), file)
        for file in files
        if not file.is_recorder and file.reason != "exit"
    ]
    if past := next((each for each in readings if 0 < each.limit_bytes < each.used_bytes), None):
        events.append(Event(past.time_ns, "passed_limit", past.rss_bytes, past.limit_bytes))
    return sorted(events, key=lambda event: event.time_ns)

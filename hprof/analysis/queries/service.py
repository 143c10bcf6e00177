"""The running processes of one service, as one thing. `hprof ps` and `hprof top` render this."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from hprof.analysis.queries.outlook import Outlook, Pace, seconds_to_limits
from hprof.analysis.queries.trend import Line, in_order
from hprof.dumpfile.model import Frame


class Standing(NamedTuple):
    """What is known of one process. `facts` are as in a dump; `outlook` is None without any history."""

    facts: Mapping[str, Any]
    outlook: Outlook | None = None
    pace: Pace = Pace()
    lines: Sequence[Line] = ()


class SharedLine(NamedTuple):
    """A line's sums over a service, and in how many of the processes its growth tells."""

    line: Line
    growing_in: int


def seconds_left(standings: Sequence[Standing]) -> list[float | None]:
    return seconds_to_limits([(each.facts, each.pace.bytes_per_second) for each in standings])


def ranking(standings: Sequence[Standing]) -> list[int]:
    """Their places: those that grow fastest come first, and then the largest."""
    ranks = [(each.pace.bytes_per_second, each.facts.get("rss_bytes", 0)) for each in standings]
    return sorted(range(len(ranks)), key=ranks.__getitem__, reverse=True)


def shared_lines(standings: Iterable[Standing], by_growth: bool) -> list[SharedLine]:
    """What workers inherited is counted once."""
    places: dict[Frame | None, list[Line]] = defaultdict(list)
    for standing in standings:
        for line in standing.lines:
            places[line.location].append(line)
    return [
        SharedLine(line, sum(each.is_telling for each in places[line.location]))
        for line in in_order(map(_sum, places.values()), by_growth)
    ]


def _sum(same: list[Line]) -> Line:
    telling = [line for line in same if line.is_telling]
    own_bytes = sum(max(line.live_bytes - line.inherited_bytes, 0) for line in same)
    return same[0]._replace(
        live_bytes=max(own_bytes, *(line.live_bytes for line in same)),
        growth=sum(line.growth for line in telling or same),
        seconds=max(line.seconds for line in telling or same),
        is_telling=bool(telling),
    )

"""Whether a whole process grows, by its timeline alone. That is cheap enough to ask of every process."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hprof.analysis.account import thresholds
from hprof.analysis.account.files import Reading
from hprof.analysis.suspects.thresholds import LEAST_BYTES


class Trend(NamedTuple):
    """A process gained `bytes` in `seconds`, step by step. `goes_on` is false if that ended long before."""

    goes_on: bool
    bytes: int
    seconds: float


class Climb(NamedTuple):
    from_bytes: int
    bytes: int
    seconds: float


def climb_of(readings: Sequence[Reading]) -> Climb | None:
    """The last rise of the RSS from about its lowest to about its end, if that makes a quarter of it."""
    rows = [(each.time_ns, each.rss_bytes) for each in readings if each.rss_bytes]
    if not rows:
        return None
    low, last = min(rss for _, rss in rows), rows[-1][1]
    start, first = next(row for row in reversed(rows) if row[1] - low <= (last - low) * 0.05)
    stop = next(time for time, rss in rows if time >= start and last - rss <= (last - low) * 0.02)
    is_notable = last - first >= last / 4 and stop > start
    return Climb(first, last - first, (stop - start) / 1e9) if is_notable else None


def rise_of(readings: Sequence[Reading]) -> int:
    """How much more RSS there is at the end than at the start; 0 if that is little."""
    rise = readings[-1].rss_bytes - readings[0].rss_bytes if readings else 0
    return rise if rise >= LEAST_BYTES else 0


def is_steady(readings: Sequence[Reading]) -> bool:
    """Whether the second half of the timeline is long enough to show a trend, and has no rise."""
    if not readings:
        return False
    middle = (readings[0].time_ns + readings[-1].time_ns) // 2
    since = max(number for number, each in enumerate(readings) if each.time_ns <= middle)
    return readings[-1].time_ns - middle >= thresholds.LEAST_TREND_NS and not rise_of(readings[since:])


def trend_of(readings: Sequence[Reading], own_bytes: int | None) -> Trend | None:
    """`own_bytes` is what the process holds apart from its imports, or None if nothing was sampled."""
    times = np.array([each.time_ns - readings[0].time_ns for each in readings], float)
    sizes = np.array([each.rss_bytes if own_bytes is None else each.live_bytes for each in readings], float)
    edges = np.linspace(0, times[-1], thresholds.STRETCHES + 1)
    at_edges = times.searchsorted(edges, "right") - 1
    rises, resident_rises = (
        np.diff(np.minimum.accumulate(each[::-1])[::-1][at_edges])
        for each in (sizes, np.array([each.rss_bytes for each in readings], float))
    )
    rising = np.flatnonzero(rises > 0)
    if len(rising) < thresholds.LEAST_RISES:
        return None
    # A burst counts for as much as the largest ordinary rise.
    ordinary = np.sort(rises)[: -thresholds.BURSTS]
    gained = min(np.minimum(rises, ordinary[-1]).sum(), np.inf if own_bytes is None else own_bytes)
    span = edges[rising[-1] + 1] - edges[rising[0]]
    if ordinary.sum() < LEAST_BYTES or gained < LEAST_BYTES or span < thresholds.LEAST_TREND_NS:
        return None
    # The last reading may have caught a temporary.
    late, resident = (each[thresholds.STRETCHES // 2 : -1].sum() for each in (rises, resident_rises))
    is_noise = late < sizes[-1] * thresholds.NOISE_SHARE and resident < late * thresholds.LEAST_RESIDENT_SHARE
    return Trend(bool(late >= LEAST_BYTES / 2 and not is_noise), int(gained), float(span) / 1e9)

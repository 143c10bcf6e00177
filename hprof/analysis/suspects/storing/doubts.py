"""Checks a storing line against the suspect's samples, which tell when and where its bytes came.

A table says nothing of the entries since it last grew, and those may be the whole leak.
"""

from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from math import exp, lgamma, log
from typing import NamedTuple

import numpy as np

from hprof.analysis.allocations.blocks import Blocks, Rows
from hprof.analysis.allocations.lines import plain_name
from hprof.analysis.suspects.storing import thresholds
from hprof.analysis.suspects.storing.growths import Streak
from hprof.dumpfile.model import Frame


class Arrival(NamedTuple):
    """When a sample was allocated, and the user's frames at that time."""

    time_ns: int
    frames: tuple[Frame, ...]


def arrivals_of(blocks: Blocks, rows: Rows) -> list[Arrival]:
    """Oldest first."""
    rows = rows[np.argsort(blocks.time_ns[rows], kind="stable")]
    frames_of = cache(lambda stack: tuple(filter(blocks.user_code.is_user, blocks.profile.stack(stack))))
    frames = map(frames_of, blocks.stack[rows].tolist())
    return list(map(Arrival, blocks.time_ns[rows].tolist(), frames))


def is_in_doubt(streaks: Sequence[Streak], length: int, arrivals: Sequence[Arrival]) -> bool:
    """`length` is the entries that the streaks' containers have now, or 0."""
    last = max((streak.last for streak in streaks), key=lambda each: each.time_ns)
    seen = sum(arrival.time_ns <= last.time_ns for arrival in arrivals)
    share = min(sum(streak.last.entries for streak in streaks) / length, 1) if length else 0
    return (
        _are_too_few(seen, len(arrivals), share)  # the bytes came later than the entries
        or _work_has_changed(arrivals[:seen], arrivals[seen:], last.frames)
        or _bytes_came_earlier(streaks, length, arrivals)
        or _stores_only_briefly(streaks, arrivals)
    )


def _are_too_few(seen: int, total: int, expected_share: float) -> bool:
    """Whether the entries that the line is known to have stored have far too few of the samples."""
    if seen >= total * expected_share * thresholds.LEAST_SHARE_OF_EXPECTED:
        return False
    hit, miss = log(expected_share), log(max(1 - expected_share, 1e-300))
    chance = sum(exp(_log_ways(total, k) + k * hit + (total - k) * miss) for k in range(seen + 1))
    return chance < thresholds.MOST_CHANCE


def _work_has_changed(seen: Sequence[Arrival], unseen: Sequence[Arrival], store: Sequence[Frame]) -> bool:
    """The latest samples are all from code that had added nothing while the table grew."""
    known = {arrival.frames for arrival in seen}
    new = list(takewhile(lambda each: each.frames not in known and store[0] not in each.frames, unseen[::-1]))
    if len(new) < thresholds.LEAST_SAMPLES:
        return False
    if not any(_places(arrival.frames) & _places(store) for arrival in new):
        return True
    return exp(-_log_ways(len(seen) + len(new), len(new))) < thresholds.MOST_CHANCE


def _bytes_came_earlier(streaks: Sequence[Streak], length: int, arrivals: Sequence[Arrival]) -> bool:
    """The line adds small entries to a container that another line has filled with large ones."""
    since_ns = min(streak.growths[0].time_ns for streak in streaks)
    later = sum(arrival.time_ns >= since_ns for arrival in arrivals)
    if all(streak.took_over for streak in streaks) and later < min(thresholds.LEAST_SAMPLES, len(arrivals)):
        return True
    unseen = sum(streak.growths[0].entries for streak in streaks) / length if length else 0
    return thresholds.MOST_UNSEEN_SHARE < unseen < 1 and _are_too_few(later, len(arrivals), 1 - unseen)


def _stores_only_briefly(streaks: Sequence[Streak], arrivals: Sequence[Arrival]) -> bool:
    """A busy line whose entries are deleted causes the growths, also where a rare line stores what stays."""
    if not all(growth.was_undone for streak in streaks for growth in streak.growths):
        return False
    function = _function(streaks[0].last.frames[0])
    return sum(function in map(_function, each.frames) for each in arrivals) <= len(arrivals) / 2


def _function(frame: Frame) -> Frame:
    return frame._replace(function=plain_name(frame.function), line=0)


def _places(frames: Sequence[Frame]) -> set[Frame]:
    """A module's top level may do many things one after the other, so there each line is a place."""
    return {frame if frame.function == "<module>" else _function(frame) for frame in frames}


def _log_ways(total: int, chosen: int) -> float:
    return lgamma(total + 1) - lgamma(chosen + 1) - lgamma(total - chosen + 1)

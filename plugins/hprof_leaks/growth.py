"""Tests whether survivors have piled up steadily, and by more than chance can explain."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import hprof
from hprof_leaks import thresholds as limits
from hprof_leaks.survivors import Strand, Survivor

# A survivor, with the time from which it counts.
Counted = tuple[float, Survivor, Strand]


class Growth(NamedTuple):
    """What has piled up in the last `seconds`. `error` is the standard error of `bytes`."""

    seconds: float
    bytes: float
    error: float
    survivors: Sequence[Counted]

    @property
    def bytes_per_second(self) -> float:
        return self.bytes / self.seconds


def steady_stretches(survivors: list[Counted], now: float, window: float) -> Iterator[Growth]:
    """The stretches of time up to now in which they did, the longest first."""
    survivors.sort(key=lambda each: each[0])
    for first in _beginnings(survivors, now, window):
        if growth := _steady(survivors[first:], now, window):
            yield growth


def _beginnings(survivors: list[Counted], now: float, window: float) -> Iterator[int]:
    """A leak may begin late. But what came before is left out only if it was slower, or was the warm-up:
    otherwise the tail of any cache's filling would pass for a leak.
    """
    if len(survivors) < limits.LEAST_SEPARATE_WINDOWS:
        return
    yield 0
    began = tried = survivors[0][0]
    total, before = sum(each[1].bytes for each in survivors), 0.0
    warm_up_ends = began + limits.WARM_UP_SHARE * (now - began)
    for index, (since, survivor, _) in enumerate(survivors):
        if total - before < limits.LEAST_BYTES:
            return
        if since - tried > max(window, (now - tried) / 8):
            was_slower = before * (now - since) < (total - before) * (since - began)
            if was_slower or survivors[index - 1][0] <= warm_up_ends:
                tried = since
                yield index
        before += survivor.bytes


def _steady(survivors: list[Counted], now: float, window: float) -> Growth | None:
    if _seconds_of(survivors, now) < limits.LEAST_WINDOWS * window:
        return None
    survivors = _of_lines_that_keep_up(survivors, now)
    if not survivors or (seconds := _seconds_of(survivors, now)) < limits.LEAST_WINDOWS * window:
        return None
    quarters, variance, discount, windows = [0.0] * 4, 0.0, 0.0, set()  # the latest quarter is the first
    for since, survivor, _ in survivors:
        quarters[min(int(4 * (now - since) / seconds), 3)] += survivor.bytes
        variance += survivor.variance
        discount += limits.TURNOVER_DISCOUNT * survivor.bytes * (since - survivor.born > 2 * window)
        windows.add((now - survivor.born) // window)
    total, error = sum(quarters), math.sqrt(variance)
    # When the blocks come is chance too, even if each of them is sampled.
    scatter = math.sqrt(sum(each[1].bytes ** 2 for each in survivors))
    slowing = quarters[2] + quarters[3] - quarters[0] - quarters[1]
    if (
        total - discount - limits.SIZE_ERRORS * error >= limits.LEAST_BYTES
        and len(windows) >= limits.LEAST_SEPARATE_WINDOWS
        and min(quarters) >= limits.LEAST_QUARTER_SHARE * total
        and slowing <= max(limits.SLOWING_ERRORS * scatter, limits.SLOWING_SHARE * total)
    ):
        return Growth(seconds, total, error, survivors)
    return None


def _seconds_of(survivors: list[Counted], now: float) -> float:
    """The first of them came about one gap after the growth began."""
    return (now - survivors[0][0]) * (1 + 1 / len(survivors))


def _of_lines_that_keep_up(survivors: list[Counted], now: float) -> list[Counted]:
    """The lines of one leak grow side by side. Lines that each had their time are stages of something else."""
    times: dict[hprof.Frame, list[float]] = {}
    for since, _, strand in survivors:
        times.setdefault(strand.frames[0], []).append(since)
    began, seconds = survivors[0][0], now - survivors[0][0]
    kept = {
        line
        for line, each in times.items()
        if (min(each[-1] - began, now - each[0]) / seconds) ** len(each) >= limits.STAGE_CHANCE
    }
    return [each for each in survivors if each[2].frames[0] in kept]

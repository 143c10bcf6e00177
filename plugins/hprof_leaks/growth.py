"""Tests whether survivors have piled up steadily, and by more than chance can explain."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator

import hprof
from hprof_leaks import thresholds as limits
from hprof_leaks.survivors import Strand, Survivor

# A survivor, with the time from which it counts.
Counted = tuple[float, Survivor, Strand]


class Growth:
    """What has piled up in the last `seconds`. `error` is the standard error of `bytes`."""

    def __init__(self, survivors: list[Counted], now: float, window: float) -> None:
        self.survivors, self.seconds = survivors, _seconds_of(survivors, now)
        self._quarters = [0.0] * 4  # the latest first
        variance = squares = turning_over = 0.0
        for since, survivor, _ in survivors:
            self._quarters[min(int(4 * (now - since) / self.seconds), 3)] += survivor.bytes
            variance += survivor.variance
            squares += survivor.bytes**2
            turning_over += survivor.bytes * (since - survivor.born > limits.LIFETIME_MARGIN * window)
        self.bytes, self.error = sum(self._quarters), math.sqrt(variance)
        self.bytes_per_second = self.bytes / self.seconds
        self._scatter = math.sqrt(squares)  # when blocks come is chance too, even if each of them is sampled
        self._sure_bytes = (
            self.bytes - limits.TURNOVER_DISCOUNT * turning_over - limits.SIZE_ERRORS * self.error
        )
        self._windows = len({(now - survivor.born) // window for _, survivor, _ in survivors})

    def is_scattered(self) -> bool:
        """Whether it is a little at each of many lines."""
        lines: Counter[hprof.Frame] = Counter()
        for _, survivor, strand in self.survivors:
            lines[strand.frames[0]] += round(survivor.bytes)
        return max(lines.values()) < limits.LEAST_CHIEF_SHARE * self.bytes

    def follows_greater_growth(self) -> bool:
        """Whether the same calls kept more before it began, as at the end of a cache's filling."""
        began = min(survivor.born for _, survivor, _ in self.survivors)
        strands = {strand for _, _, strand in self.survivors}
        before = sum(
            each.bytes for strand in strands for each in strand.survivors.values() if each.born < began
        )
        return before > self.bytes

    def shares_lines_with_a_cache(self, window: float) -> bool:
        """Whether other calls of its lines free what has lived for windows."""
        own = {strand for _, _, strand in self.survivors}
        beside = {other for strand in own for other in strand.line.strands} - own
        return any(strand.turns_over(window) for strand in beside)

    def meets(self, bar: limits.Bar) -> bool:
        slowing = sum(self._quarters[2:]) - sum(self._quarters[:2])
        return (
            self._sure_bytes >= bar.sure_bytes
            and self._windows >= bar.separate_windows
            and min(self._quarters) >= bar.quarter_share * self.bytes
            and slowing <= max(bar.slowing_errors * self._scatter, limits.SLOWING_SHARE * self.bytes)
        )


def stretches(survivors: list[Counted], now: float, window: float) -> Iterator[Growth]:
    """The stretches of time up to now that may be the core of a leak, the longest first."""
    survivors.sort(key=lambda each: each[0])
    least_seconds = limits.LEAST_WINDOWS * window
    for first in _beginnings(survivors, now, window):
        if _seconds_of(survivors[first:], now) < least_seconds:
            return
        kept = _of_lines_that_keep_up(survivors[first:], now)
        is_long = kept and _seconds_of(kept, now) >= least_seconds
        if is_long and (growth := Growth(kept, now, window)).meets(limits.CORE):
            yield growth


def with_strays(growth: Growth, lines: Iterable[list[Counted]], now: float, window: float) -> Growth:
    """The growth with the small blocks that other `lines` have kept meanwhile.

    CPython reuses dead dicts, lists and tuples without asking the allocator. So a part of a leak of such
    objects is sampled at whichever lines first allocated them, a little at each.
    """
    known = {strand for _, _, strand in growth.survivors}
    labels, began = {(), *(strand.labels for strand in known)}, growth.survivors[0][0]
    strays: list[Counted] = []
    for line in lines:
        if line and line[0][0] - line[0][1].born > limits.LIFETIME_MARGIN * window:
            continue  # it is a cache's, since it frees what has lived for windows
        found = [each for each in line if began <= each[0] <= now - window and each[2] not in known]
        if _bytes_of(found) <= max(limits.STRAY_LINE_BYTES, limits.STRAY_LINE_SHARE * growth.bytes):
            strays += (
                each for each in found if each[1].size_bits <= limits.STRAY_BITS and each[2].labels in labels
            )
    strays.sort(key=lambda each: -each[0])
    # A warm-up leaves many at the start, so the first quarter may have only as many as each of the others.
    later = sum(since > began + (now - began) / 4 for since, _, _ in strays)
    del strays[later + later // 3 :]
    if not strays or _bytes_of(strays) > limits.MOST_STRAY_SHARE * growth.bytes:
        return growth
    return Growth(sorted([*growth.survivors, *strays], key=lambda each: each[0]), now, window)


def _bytes_of(survivors: Iterable[Counted]) -> float:
    return sum(each[1].bytes for each in survivors)


def _beginnings(survivors: list[Counted], now: float, window: float) -> Iterator[int]:
    """A leak may begin late. But what came before is left out only if it was slower, or was the warm-up:
    otherwise the tail of any cache's filling would pass for a leak.
    """
    if len(survivors) < limits.CORE.separate_windows:
        return
    yield 0
    began = tried = survivors[0][0]
    total, before = _bytes_of(survivors), 0.0
    warm_up_ends = began + limits.WARM_UP_SHARE * (now - began)
    for index, (since, survivor, _) in enumerate(survivors):
        if total - before < limits.CORE.sure_bytes:
            return
        if since - tried > max(window, (now - tried) / 8):
            was_slower = before * (now - since) < (total - before) * (since - began)
            if was_slower or survivors[index - 1][0] <= warm_up_ends:
                tried = since
                yield index
        before += survivor.bytes


def _seconds_of(survivors: list[Counted], now: float) -> float:
    """The first of them came about one gap after the growth began."""
    return (now - survivors[0][0]) * (1 + 1 / len(survivors))


def _of_lines_that_keep_up(survivors: list[Counted], now: float) -> list[Counted]:
    """The lines of one leak grow side by side. Lines that each had their time are stages of a task."""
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

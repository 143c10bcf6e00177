"""Follows the lines that hprof has warned of.

It warns again only when a leak has doubled, so the rate in its warning would go stale, and outlast the leak.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping

import hprof

Place = tuple[str, str, int]
_Stack = tuple[hprof.Frame, ...]

_MOST_LINES = 10
# A rate is measured over so many of `leaks.window`, and for long enough to expect so many samples,
# and so many of its steps if those are large.
_WINDOWS, _SAMPLES, _STEPS = 10, 16, 3
# One buffer grows by an eighth at a time, and may double until the next warning.
_BUFFER_STEP_SHARE = 0.25
# A line that has levelled off still reaches a new height now and then, by so many samples.
_STRAY_SAMPLES = 2
# A line that is below this share of its height has let go, and what it adds from there is new growth.
_FREED_SHARE = 0.5
# What is followed is the line, or the nearest of so many functions that has this share of the warning's rate.
_CALLERS, _SCOPE_SHARE = 4, 0.6
_LEAST_PERIOD_SECONDS = 1.0  # each look reads all sites
_POINTS = 32


class Pace:
    """How fast some memory reaches new heights, so blocks that come and go add nothing."""

    def __init__(self, now: float, live_bytes: float, rate: float, span: float) -> None:
        self._span = span
        # Until it has been watched for a whole span, the warning's rate stands for the time before.
        steps = range(-_POINTS, 1)
        self._heights = deque(
            (now + span * i / _POINTS, live_bytes + rate * span * i / _POINTS) for i in steps
        )
        self._latest = self._heights[-1]

    def note(self, now: float, live_bytes: float) -> None:
        if live_bytes < self._latest[1] * _FREED_SHARE:
            self._latest = now, live_bytes
            self._heights = deque([self._latest])
        heights, self._latest = self._heights, (now, max(live_bytes, self._latest[1]))
        if now - heights[-1][0] >= self._span / _POINTS:
            heights.append(self._latest)
        while len(heights) > 1 and heights[1][0] <= now - self._span:
            heights.popleft()

    def rate(self, interval: int) -> float:
        (then, before), (now, height) = self._heights[0], self._latest
        gain = height - before
        return gain / max(now - then, self._span) if gain > _STRAY_SAMPLES * interval else 0


class Leaks:
    """Of one process."""

    def __init__(self, profiler: hprof.Profiler) -> None:
        self._profiler = profiler
        self._leaks: dict[Place, tuple[Place, str, Pace]] = {}  # by line: its scope, `during` and pace
        self._stop: Callable[[], object] = lambda: None

    def follow(self, event: hprof.LeakEvent) -> None:
        sampler, window = self._profiler.sampler, self._profiler.config["leaks.window"]
        line, rate = self._scopes(event.stack)[0], event.bytes_per_second
        step = max((_step(site) for site in sampler.sites() if site.stack == event.stack), default=0)
        span = max(_WINDOWS * window, max(_SAMPLES * sampler.interval, _STEPS * step) / max(rate, 1))
        samples = sampler.samples(
            kind=("object", "native"), time_origin_ns=max(time.time_ns() - int(span * 1e9), 1)
        )
        recent = self._sums((sample.stack, sample.size * sample.weight) for sample in samples)
        fitting = (each for each in self._scopes(event.stack) if recent[each] >= rate * span * _SCOPE_SHARE)
        scope = next(fitting, line)
        # A later warning of the same leak may name another of its lines.
        self._leaks = {each: leak for each, leak in self._leaks.items() if each != line and leak[0] != scope}
        if len(self._leaks) == _MOST_LINES:
            del self._leaks[min(self._leaks, key=lambda each: self._leaks[each][2].rate(sampler.interval))]
        pace = Pace(time.monotonic(), self._live_bytes()[scope], rate, span)
        self._leaks[line] = scope, ", ".join(event.labels.values()), pace
        self._stop()
        self._stop = self._profiler.every(max(window, _LEAST_PERIOD_SECONDS), self._note)

    def rates(self) -> list[tuple[tuple[object, ...], float]]:
        """Of the lines that still leak, each with what the program was doing."""
        interval = self._profiler.sampler.interval
        rates = (((*line, during), pace.rate(interval)) for line, (_, during, pace) in self._leaks.items())
        return [(labels, rate) for labels, rate in rates if rate]

    def close(self) -> None:
        self._stop()

    def _note(self) -> None:
        live = self._live_bytes()
        for scope, _, pace in self._leaks.values():
            pace.note(time.monotonic(), live[scope])

    def _scopes(self, stack: _Stack) -> list[Place]:
        """The user's line, and then whole functions, outwards. A leak may be spread over several lines."""
        frames = self._profiler.leaks.own_frames(stack)[:_CALLERS] or (hprof.Frame("", "", 0),)
        return [frames[0][:3], *((frame.function, frame.file, -1) for frame in frames)]

    def _live_bytes(self) -> Mapping[Place, float]:
        return self._sums((site.stack, site.live_bytes) for site in self._profiler.sampler.sites())

    def _sums(self, amounts: Iterable[tuple[_Stack, float]]) -> Mapping[Place, float]:
        sums: dict[Place, float] = defaultdict(float)
        for stack, amount in amounts:
            for scope in set(self._scopes(stack)) if amount else ():
                sums[scope] += amount
        return sums


def _step(site: hprof.Site) -> float:
    return site.live_bytes / site.live_count if site.live_count > 1 else site.live_bytes * _BUFFER_STEP_SHARE

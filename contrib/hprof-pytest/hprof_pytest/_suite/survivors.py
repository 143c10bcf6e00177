"""Ranks tests by what is still alive of them, with one collection and at most one snapshot for them all."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import hprof
from hprof_pytest import _explain, _leaks
from hprof_pytest import _thresholds as thresholds
from hprof_pytest._caches.evidence import Cache, Caches, Filled
from hprof_pytest._holders import Holders
from hprof_pytest._profiler import Lease, collect
from hprof_pytest._stacks import amount, line_of, may_be_set_up

_Groups = dict[str, list[hprof.Sample]]


class Window(NamedTuple):
    start_ns: int
    end_ns: int
    test: str


@dataclass
class Results:
    """Plain data, which can go from one process to another. A row of a ranking is its bytes and its lines."""

    peaks: dict[str, tuple[int, list[str]]] = field(default_factory=dict)
    leaks: dict[str, tuple[int, list[str]]] = field(default_factory=dict)
    spread: list[tuple[int, int, list[str]]] = field(default_factory=list)  # bytes, tests, lines
    caches: dict[str, int] = field(default_factory=dict)
    figures: dict[str, tuple[int, int, bool]] = field(default_factory=dict)  # peak, left, whether it grew
    notes: list[str] = field(default_factory=list)
    unranked: int = 0


def rank_survivors(lease: Lease, windows: list[Window], fixtures: _leaks.Fixtures, results: Results) -> None:
    if len(windows) == 1 and not _is_much(_by_test(lease, windows)[windows[0].test]):
        return
    collect()
    caches = Caches(fixtures)
    tests = _without_caches(_by_test(lease, windows), caches, results)
    large = {name: samples for name, samples in tests.items() if _is_much(samples)}
    spread = _spread(
        {name: samples for name, samples in tests.items() if name not in large}, caches, len(windows)
    )
    del caches  # else it would be in the snapshot, as a holder
    if not large and not spread:
        return
    holders, ranked = Holders(lease.snapshot("left")), 0
    for name in sorted(large, key=lambda name: -amount(large[name])):
        if ranked == thresholds.ROWS:
            results.unranked += 1
            continue
        findings = holders.of_leaks(large[name], thresholds.LEAST_LEFT)
        if (left := _explain.total(findings)) > thresholds.LEAST_LEFT:
            results.leaks[name] = left, _explain.lines(findings, left, left / 10, 2)
            ranked += 1
    for count, samples in spread[: thresholds.ROWS]:
        findings = holders.of_leaks(samples, thresholds.LEAST_LEFT)
        if (left := _explain.total(findings)) > thresholds.LEAST_SPREAD:
            results.spread.append((left, count, _explain.lines(findings, left, left / 10, 2)))


def _is_much(samples: Sequence[hprof.Sample], least: int = thresholds.LEAST_LEFT) -> bool:
    if amount(samples) <= thresholds.LIBRARY_SET_UP:
        samples = [sample for sample in samples if not may_be_set_up(sample.stack)]
    error = math.sqrt(sum(sample.size**2 * sample.weight * (sample.weight - 1) for sample in samples))
    return amount(samples) > max(least, least / 2 + thresholds.LEFT_ERRORS * error)


def _by_test(lease: Lease, windows: list[Window]) -> _Groups:
    starts, tests = [window.start_ns for window in windows], defaultdict(list)
    for sample in _leaks.suspects(lease.survivors(starts[0], windows[-1].end_ns)):
        window = windows[bisect_right(starts, sample.time_ns) - 1]
        if sample.time_ns < window.end_ns:
            tests[window.test].append(sample)
    return tests


def _without_caches(tests: _Groups, caches: Caches, results: Results) -> _Groups:
    """A cache of the user's that gains in test after test does not fill once, whatever each test shows."""
    rest = {}
    fills: dict[Cache, dict[str, Filled]] = defaultdict(dict)
    for name, samples in tests.items():
        enough = thresholds.LEAST_LEFT // 2 if _is_much(samples) else amount(samples)
        rest[name], filled = caches.sort_out(samples, enough)
        for cache, fill in filled.items():
            fills[cache][name] = fill
    for by_test in fills.values():
        for name, fill in by_test.items():
            if fill.is_own and len(by_test) >= thresholds.MANY_TESTS:
                rest[name] += fill.samples
            else:
                results.caches[fill.name] = results.caches.get(fill.name, 0) + amount(fill.samples)
    return rest


def _spread(tests: _Groups, caches: Caches, count: int) -> list[tuple[int, list[hprof.Sample]]]:
    """The lines that leave a little in each of many tests, each with the number of those. Largest first."""
    lines: dict[hprof.Frame | None, _Groups] = defaultdict(lambda: defaultdict(list))
    for name, samples in tests.items():
        for sample in samples:
            lines[line_of(sample.stack)][name].append(sample)

    def is_enough(samples: list[hprof.Sample]) -> bool:
        large = [sample for sample in samples if sample.size > thresholds.LARGEST_REUSED]
        least = thresholds.LEAST_SPREAD
        return _is_much(large, least) or _is_much(samples, least + count * thresholds.REUSED_PER_TEST)

    found = []
    for by_test in lines.values():
        samples = [sample for each in by_test.values() for sample in each]
        if len(by_test) >= thresholds.MANY_TESTS and is_enough(samples):
            samples, _ = caches.sort_out(samples, thresholds.LEAST_LEFT)
            if is_enough(samples):
                found.append((len(by_test), samples))
    return sorted(found, key=lambda each: -amount(each[1]))

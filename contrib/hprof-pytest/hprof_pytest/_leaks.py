"""Decides how much of what outlived a test it has leaked."""

from collections.abc import Callable, Sequence

import hprof
from hprof_pytest import _explain
from hprof_pytest._caches.evidence import Caches
from hprof_pytest._explain import Finding
from hprof_pytest._holders import Holders
from hprof_pytest._profiler import Lease, collect
from hprof_pytest._stacks import amount, is_the_tests

Fixtures = Callable[[], list[object]]


def suspects(samples: Sequence[hprof.Sample]) -> list[hprof.Sample]:
    return [sample for sample in samples if is_the_tests(sample.stack)]


def judge(
    lease: Lease, window: tuple[int, int], allowed: int, fixtures: Fixtures
) -> tuple[int, list[Finding]]:
    """The bytes leaked, and if they are more than is allowed their holders.

    Each step costs more than the last, and is taken only if the figure is still too high.
    So a figure that is allowed may be higher than the truth.
    """
    samples, overhead = suspects(lease.survivors(*window)), 0
    if amount(samples) > allowed:
        collect()
        samples, filled = Caches(fixtures).sort_out(suspects(lease.survivors(*window)), allowed // 2)
        overhead = sum(fill.overhead for fill in filled.values())
    if (left := max(amount(samples) - overhead, 0)) <= allowed:
        return left, []
    findings = Holders(lease.snapshot("leak")).of_leaks(samples, allowed)
    left = _explain.total(findings)
    return (left, findings) if left > allowed + overhead else (max(left - overhead, 0), [])

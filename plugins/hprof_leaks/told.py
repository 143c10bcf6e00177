"""The leaks that have been told of, so that each is told again only when it has doubled."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from hprof_leaks import thresholds as limits
from hprof_leaks.growth import Growth
from hprof_leaks.survivors import Function, Strand


class _Leak:
    """Its size at its last warning, and where it comes from. It keeps only the hashes of strands."""

    def __init__(self, now: float) -> None:
        self.first_told = now
        self.bytes = self.error = self.seconds = 0.0
        self.strands: set[int] = set()
        self.functions: set[Function] = set()

    def share_of(self, growth: Growth, now: float) -> float:
        """What began after the first warning is another leak, unless it comes by the very same calls."""
        functions = self.functions if now - growth.seconds < self.first_told else ()
        own = (
            survivor.bytes
            for _, survivor, strand in growth.survivors
            if strand.function in functions or strand.hash in self.strands
        )
        return sum(own) / growth.bytes


class Told:
    def __init__(self) -> None:
        self._leaks: deque[_Leak] = deque(maxlen=limits.MOST_TOLD)

    def is_news(self, growth: Growth, now: float) -> bool:
        if not (leaks := self._parts_of(growth, now)):
            return True
        doubled = 2 * sum(each.bytes for each in leaks)
        if growth.seconds < 2 * max(each.seconds for each in leaks):
            doubled += limits.DOUBLING_ERRORS * (growth.error + 2 * sum(each.error for each in leaks))
        return growth.bytes >= doubled

    def add(self, growth: Growth, beside: Iterable[Strand], now: float) -> bool:
        """Says whether it was told of before. What grows `beside` a new leak is taken for a part of it."""
        known = max(self._parts_of(growth, now), key=lambda leak: leak.share_of(growth, now), default=None)
        if (leak := known) is None:
            self._leaks.append(leak := _Leak(now))
            others = {
                strand for strand in beside if not any(strand.hash in each.strands for each in self._leaks)
            }
            leak.functions = {strand.function for strand in others}
        leak.strands = {strand.hash for _, _, strand in growth.survivors}
        leak.bytes, leak.error, leak.seconds = growth.bytes, growth.error, growth.seconds
        return known is not None

    def _parts_of(self, growth: Growth, now: float) -> list[_Leak]:
        return [leak for leak in self._leaks if leak.share_of(growth, now) >= limits.SAME_LEAK_SHARE]

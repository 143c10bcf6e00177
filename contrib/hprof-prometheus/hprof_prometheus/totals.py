"""What a service has ever allocated.

Scrapers subtract one profile from the next. So no total may fall when a worker ends or is late, and what a
new worker inherited must not count again.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import hprof
from hprof_prometheus import readings

# Past this, the count starts again, as it does when a program restarts.
_MOST_STACKS = 100_000

_Key = tuple[tuple[hprof.Frame, ...], bool, str]
_Amounts = dict[int, tuple[int, int]]  # bytes and blocks, by the number of a key


class Totals:
    def __init__(self) -> None:
        self._numbers: dict[_Key, int] = {}
        self._sums: _Amounts = {}
        self._last: dict[int, _Amounts] = {}  # by pid

    def sites(self, answers: Mapping[int, Any]) -> Iterator[hprof.Site]:
        """The workers' live bytes, and then the totals. An answer is None if it did not come in time."""
        if len(self._numbers) > _MOST_STACKS:
            self._numbers, self._sums, self._last = {}, {}, {}
        given = [answer for answer in answers.values() if answer]
        current: dict[int, _Amounts] = {}
        for answer in given:
            amounts = current[answer["pid"]] = {}
            for site in readings.sites_of(answer):
                number = self._numbers.setdefault((site.stack, site.native, site.heap), len(self._numbers))
                amounts[number] = _plus(amounts.get(number), site.allocated_bytes, site.allocated_count)
                if site.live_bytes:
                    yield site._replace(allocated_bytes=0, allocated_count=0)
        known = self._last | current
        for answer in given:
            before = self._last.get(answer["pid"]) or known.get(answer.get("forked_from"), {})
            for number, (size, count) in current[answer["pid"]].items():
                old_size, old_count = before.get(number, (0, 0))
                self._sums[number] = _plus(self._sums.get(number), size - old_size, count - old_count)
        self._last = current if len(given) == len(answers) else known
        for (stack, native, heap), number in self._numbers.items():
            size, count = self._sums[number]
            yield hprof.Site(stack, native, 0, 0, 0, 0, size, count, heap)


def _plus(amounts: tuple[int, int] | None, size: int, count: int) -> tuple[int, int]:
    old_size, old_count = amounts or (0, 0)
    return old_size + max(size, 0), old_count + max(count, 0)

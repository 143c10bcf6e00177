"""Turns the rows of the core's tables into frames, sites and samples."""

import functools
import itertools
import math
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from hprof.dumpfile.heap_keys import address_of
from hprof.dumpfile.model import Frame, Labels, Sample, Site, labelled, labels_in, portions_of
from hprof.dumpfile.schema import SAMPLE_KINDS, THREAD_STATES, StackFlag
from hprof.engine.process import heaps
from hprof.native import _core

_MOST_CACHED_STACKS = 4096
_COLUMNS, _ID, _SIZE = 12, 6, 9  # of hp_sample_row


def rows(packed: bytes, columns: int) -> Iterator[tuple[Any, ...]]:
    """The rows of a table whose columns all have 64 bits."""
    return zip(*[iter(memoryview(packed).cast("Q"))] * columns, strict=True)


def weight(size: int, interval: int) -> float:
    """The number of allocations that a block stands for."""
    return -1 / math.expm1(-size / interval) if interval and size else 1.0


def _text(utf8: bytes) -> str:
    try:
        return utf8.decode(errors="surrogatepass")
    except UnicodeDecodeError:  # a library's name may be any bytes
        return utf8.decode(errors="replace")


@functools.lru_cache(_MOST_CACHED_STACKS)
def _frame(function: bytes, file: bytes, line: int, is_native: bool) -> Frame:
    """Many stacks pass through one line, and share its frame."""
    return Frame(_text(function), _text(file), line, is_native)


@functools.cache
def labels_of(number: int) -> Labels:
    """The core has a bounded number of sets, and never forgets one."""
    return labels_in(_core.read_labels(number))


class SampleTables:
    """One profiler's view: a stack's number means the same until that profiler stops. Call as own code."""

    def __init__(self) -> None:
        self._stacks: dict[int, tuple[tuple[Frame, ...], bool]] = {}

    def forget(self) -> None:
        self._stacks = {}

    def stack(self, number: int) -> tuple[tuple[Frame, ...], bool]:
        """The frames, innermost first, and whether outer ones were cut off."""
        if (known := self._stacks.get(number)) is not None:
            return known
        if len(self._stacks) > _MOST_CACHED_STACKS:
            self.forget()
        unknown = []
        while number and (known := self._stacks.get(number)) is None:
            caller, function, file, line, flags = _core.read_frame(number)
            frame = _frame(function, file, line, bool(flags & StackFlag.NATIVE))
            unknown.append((number, frame, bool(flags & StackFlag.TRUNCATED)))
            number = caller
        known = known or ((), False)
        for number, frame, is_cut in reversed(unknown):
            known = self._stacks[number] = ((frame, *known[0]), known[1] or is_cut)
        return known

    def heap(self, number: int) -> str:
        return heaps.names.get(number) or str(number)

    def sites(self) -> list[Site]:
        _core.check_hooks()
        sites, portions = _core.read_sites()
        by_site: dict[tuple[int, int, int], list[tuple[Labels, int]]] = {}
        for stack, native, heap, labels, live, _ in rows(portions, 6):
            by_site.setdefault((stack, native, heap), []).append((labels_of(labels), live))
        found = []
        for stack, native, heap, *figures in rows(sites, 9):
            amounts = by_site.get((stack, native, heap))
            labels = portions_of(amounts, figures[0]) if amounts else ()
            site = Site._make((self.stack(stack)[0], bool(native), *figures, self.heap(heap)))
            found.append(labelled(site, labels))
        return found

    def samples(self, first_ns: int, too_late_ns: int, only_tracked: bool = False) -> Iterator[Sample]:
        first_ns, too_late_ns = max(first_ns, 0), min(too_late_ns, 1 << 64)
        if first_ns >= too_late_ns:
            return
        _core.check_hooks()
        yield from self._samples(rows(_core.read_samples(first_ns, too_late_ns - 1, only_tracked), _COLUMNS))

    def changes(self, packed: bytes, known: dict[int, int]) -> tuple[dict[int, int], list[Sample]]:
        """The size of each packed sample by its id, and the samples that are not `known` with that size."""
        cells = memoryview(packed).cast("Q")
        sizes = dict(zip(cells[_ID::_COLUMNS], cells[_SIZE::_COLUMNS], strict=True))
        is_changed = map(operator.ne, sizes.values(), map(known.get, sizes))
        starts = itertools.compress(range(0, len(cells), _COLUMNS), is_changed)
        return sizes, list(self._samples(cells[start : start + _COLUMNS] for start in starts))

    def _samples(self, table: Iterable[Sequence[int]]) -> Iterator[Sample]:
        pid = os.getpid()
        for row in table:
            kind, time_ns, thread, interpreter, state, stack, number, heap, address, size, interval = row[:11]
            sample = Sample(
                SAMPLE_KINDS[kind],
                time_ns,
                pid,
                thread,
                interpreter,
                THREAD_STATES[state],
                *self.stack(stack),
                number,
                self.heap(heap),
                address_of(address),
                size,
                weight(size, interval),
            )
            yield labelled(sample, labels_of(row[11]))

"""Whether memory is still growing, judged by its live samples and by what their sites have freed."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.blocks import Blocks, Rows
from hprof.analysis.allocations.leak_warning import warning_in
from hprof.analysis.allocations.noise import is_beyond_chance
from hprof.analysis.suspects import thresholds
from hprof.analysis.suspects.course import Course, course_of, has_stopped, late_rise_of, rise_of
from hprof.analysis.suspects.work import Work
from hprof.dumpfile.contents import Contents


class Growth(NamedTuple):
    """Some memory was allocated between two times. `bytes` is 0 if it only took the place of older blocks."""

    start_ns: int
    stop_ns: int
    bytes: int
    is_loading: bool = False  # it was added as fast as the processor allows

    @property
    def seconds(self) -> float:
        return (self.stop_ns - self.start_ns) / 1e9


class Evidence(NamedTuple):
    """`may_grow` is for a course that can't be told, of memory that was added over much of the run."""

    course: Course
    growth: Growth | None = None
    may_grow: bool = False


class GrowthHistory:
    """What a dump's samples, sites and timeline say about when its memory was allocated."""

    def __init__(self, contents: Contents, blocks: Blocks) -> None:
        self._blocks, self._work = blocks, Work(contents, blocks)
        self._warning = warning_in(contents)
        self._sites, self._site_times = contents.table("sites"), contents.table("site_times")
        timeline = contents.table("timeline")
        self._times, self._live, self._rss = (
            timeline[name] for name in ("time_ns", "live_bytes", "rss_bytes")
        )

    def evidence_of(self, rows: Rows, total: int) -> Evidence:
        """Of `total` bytes, which have these samples."""
        if not len(rows):
            return Evidence(Course.UNSAMPLED)
        blocks = self._blocks
        rows = rows[np.argsort(blocks.time_ns[rows], kind="stable")]
        sampled = float(blocks.bytes[rows].sum())
        error = float(blocks.bytes[rows] ** 2 @ (1 - 1 / np.maximum(blocks.weight[rows], 1))) ** 0.5
        is_partial = len(rows) >= thresholds.LEAST_SAMPLES and total > sampled > 0
        if is_partial and is_beyond_chance(total - sampled, error * (total / sampled) ** 0.5):
            total = int(sampled)  # the rest is from before the sampling began
        evidence = self._of_survivors(rows, total)
        if evidence.course is not Course.GROWING:
            evidence = self._of_buffer(rows, total) or evidence
        if evidence.course is not Course.GROWING and (warned := self._of_warning(rows, total)):
            return warned
        if blocks.share(rows, blocks.user_code.is_library_import) >= thresholds.IMPORTED_SHARE:
            return Evidence(Course.IMPORTED, evidence.growth)
        return evidence

    def is_last_burst(self, rows: Rows, total: int) -> bool:
        """Whether it was still being added to at the end, however briefly, and the heap rose with it."""
        if not len(rows):
            return False
        times, work = np.sort(self._blocks.time_ns[rows]), self._work
        middle, last = int(times[len(times) // 2]), int(times[-1])
        if work.kept_between(last, work.end_ns) > total * thresholds.LONGEST_PAUSE:
            return False
        is_recent = work.end_ns - last <= max(last - middle, thresholds.LAST_MOMENT_NS)
        if not (is_recent or work.is_idle_after(int(times[0]), last, len(times))):
            return False
        before = self._live[self._times <= times[0]]
        rise = work.kept_between(0, work.end_ns) - (before[-1] if len(before) else 0)
        return bool(rise >= total / 2 or not self._has_freed(rows))

    def _of_survivors(self, rows: Rows, total: int) -> Evidence:
        times, amounts = self._blocks.time_ns[rows], self._blocks.bytes[rows]
        start, stop = int(times[0]), int(times[-1])
        is_loading, is_idle = self._circumstances(rows, start)
        end = stop if is_idle else self._work.end_ns
        course, first = course_of(times, end)
        is_even = is_loading and not self._work.has_waited(start, stop)
        if course in (Course.GROWING, Course.TOO_FEW) and is_even and not is_idle:
            pause = (end - stop) / max(end - start, 1)  # loading is even, so a far shorter pause tells
            if pause > 1 / thresholds.STRETCHES and has_stopped(pause, len(times)):
                course = Course.STOPPED
        if course is Course.TOO_FEW and self._rss_confirms(start, end, total, len(times)):
            course = Course.GROWING
        if course in (Course.GROWING, Course.TOO_FEW) and self._is_turnover(rows, end):
            return Evidence(Course.TURNOVER, Growth(start, stop, 0) if stop > start else None)
        if course in (Course.STOPPED, Course.SLOWING):
            stop = int(times[amounts.cumsum().searchsorted(amounts.sum() * thresholds.BULK)])
        growth = self._growth(rows[first:], total / max(amounts.sum(), 1))._replace(stop_ns=stop)
        return self._in_time(course, growth, rows, is_loading)

    def _growth(self, rows: Rows, factor: float) -> Growth:
        """What was allocated before the first of these samples and after the last is not in their span."""
        start, stop = self._blocks.time_ns[rows[[0, -1]]].tolist()
        within = (len(rows) - 1) / (len(rows) + 1) if len(rows) >= thresholds.LEAST_SAMPLES else 1
        return Growth(start, stop, int(self._blocks.bytes[rows].sum() * factor * within))

    def _of_warning(self, rows: Rows, total: int) -> Evidence | None:
        """The process has watched one line for longer than a dump can show. Is this what it saw pile up?"""
        if self._warning is None:
            return None
        times, middle = self._blocks.time_ns, (self._warning.since_ns + self._work.end_ns) / 2
        own = rows[np.isin(rows, self._warned_rows)]
        old, all_old = (np.count_nonzero(times[each] < middle) for each in (own, self._warned_rows))
        # A cache that the same line feeds has either no old survivors, or no young ones.
        if not all_old / 2 < old <= len(own) * (1 - thresholds.LEAST_LATE_SHARE_IF_WARNED):
            return None
        since = rows[times[rows] >= self._warning.since_ns]
        return Evidence(Course.GROWING, self._growth(since, total / max(self._blocks.bytes[rows].sum(), 1)))

    @cached_property
    def _warned_rows(self) -> Rows:
        blocks, warning = self._blocks, self._warning
        assert warning is not None
        rows = np.flatnonzero(blocks.is_block & (blocks.time_ns >= warning.since_ns))
        return rows[blocks.by_stack(rows, warning.is_of)] if len(rows) else rows

    def _of_buffer(self, rows: Rows, total: int) -> Evidence | None:
        """A buffer grows by being made anew, ever larger, so only its site knows since when."""
        blocks = self._blocks
        rows = rows[[blocks.bytes[rows].argmax()]]
        size, stop = float(blocks.bytes[rows[0]]), int(blocks.time_ns[rows[0]])
        if size < total * thresholds.BUFFER_SHARE:
            return None
        allocated, count = (self._site_sum(rows, name) for name in ("allocated_bytes", "allocated_count"))
        if (
            allocated < thresholds.BUFFER_ALLOCATED_TO_SIZE * size
            or count < thresholds.BUFFER_LEAST_BLOCKS
            or allocated / count > thresholds.BUFFER_MEAN_SHARE * size
            or (start := self._start_of_buffer(rows, size)) >= stop
        ):
            return None
        is_loading, is_idle = self._circumstances(rows, start)
        # The fewer times its size was allocated, the larger its steps are, and the longer until the next.
        step = 0 if is_loading else size / (allocated - size)
        is_due = self._work.end_ns - stop > (stop - start) * (
            step + thresholds.LONGEST_PAUSE * (not is_loading)
        )
        course = Course.STOPPED if is_due and not is_idle else Course.GROWING
        return self._in_time(course, Growth(start, stop, total), rows, is_loading)

    def _start_of_buffer(self, rows: Rows, size: float) -> int:
        """The block's own time, if its site has held as much before."""
        stop = int(self._blocks.time_ns[rows[0]])
        if len(first := self._of_sites(rows, "first_ns")):
            return int(first[0]) if self._of_sites(rows, "peak_ns")[0] >= stop else stop
        smaller = self._live <= self._work.kept_between(0, self._work.end_ns) - size * thresholds.BULK
        return int(self._times[smaller & (self._times < stop)].max(initial=0)) or stop

    def _circumstances(self, rows: Rows, start: int) -> tuple[bool, bool]:
        """Whether it was loaded in one go; and whether the time since its last sample does not count."""
        work, stop = self._work, int(self._blocks.time_ns[rows[-1]])
        is_loading = work.is_loading(start, stop, self._is_callback(rows))
        winding_up = max(thresholds.LAST_MOMENT_NS, (stop - start) * thresholds.WINDING_UP_SHARE)
        may_rest = not is_loading or work.end_ns - stop <= winding_up
        return is_loading, may_rest and work.is_idle_after(start, stop, len(rows))

    def _in_time(self, course: Course, growth: Growth, rows: Rows, is_loading: bool) -> Evidence:
        """Weighs a course by how long it lasted, and when."""
        (start, stop, *_), work = growth, self._work
        known = growth._replace(is_loading=is_loading) if stop > start else None
        if course in (Course.STOPPED, Course.SLOWING):
            so_far = work.kept_between(0, stop) if is_loading else 0
            is_early = stop - work.start_ns <= (work.end_ns - work.start_ns) * thresholds.START_SHARE
            is_early |= work.busy_ns(work.start_ns, stop) < so_far / thresholds.LOADING_BYTES_PER_SECOND * 1e9
            if is_early and is_loading:
                return Evidence(Course.AT_START, known)
            has_paused = work.end_ns - stop > (work.end_ns - start) * thresholds.LONGEST_PAUSE
            return Evidence(Course.STOPPED if has_paused else course, known)
        least_ns = min((stop - work.start_ns) * thresholds.TREND_SHARE_OF_RUN, thresholds.LONG_TREND_NS)
        is_lasting = stop - start >= least_ns
        if course is Course.TOO_FEW:
            return Evidence(
                course, None, is_lasting and not is_loading and len(rows) > thresholds.STRAY_SAMPLES
            )
        is_one_go = is_loading and not work.has_waited(start, stop)
        is_brief = not is_lasting or (is_one_go and work.busy_ns(start, stop) < thresholds.LONG_LOADING_NS)
        if is_brief and not self._is_callback(rows):
            return Evidence(Course.TOO_BRIEF, known, is_lasting)
        return Evidence(course, known)

    def _rss_confirms(self, start: int, end: int, total: int, samples: int) -> bool:
        """The RSS has no sampling error. It speaks for a few samples if it rose by about their bytes."""
        since = (self._times >= start) & (self._times <= end)
        rises = [rise_of(self._times[since], self._rss[since], end)]
        if samples >= thresholds.LEAST_SAMPLES:  # the start-up, or a cache that filled, may hide it at first
            rises.append(2 * late_rise_of(self._times, self._rss, start, end))
        return any(total / thresholds.RSS_FACTOR <= rise <= total * thresholds.RSS_FACTOR for rise in rises)

    def _is_turnover(self, rows: Rows, end: int) -> bool:
        """Whether the survivors may only be the young ones, of blocks that are all freed in the end."""
        if not self._has_freed(rows):
            return False
        times = self._blocks.time_ns[rows]
        if not len(lives := self._of_sites(rows, "longest_life_ns")):
            return self._was_replaced(rows)
        # Those that have outlived every freed block of their sites must show the growth by themselves.
        life = int(np.median(lives))
        old = times[times < end - life]
        is_long = life > (end - times[0]) * thresholds.LONGEST_LIFE_SHARE
        if not is_long and 0 < len(old) <= thresholds.STRAY_SAMPLES and len(times) >= thresholds.MANY_SAMPLES:
            return self._is_turnover(rows[len(old) :], end)  # the old ones may be the container itself
        if life < (end - times[0]) / thresholds.STRETCHES:
            return False
        if self._rose_with_the_heap(rows, end):  # as sets do, which free their old tables
            return False
        if is_long or not len(old):
            return True
        return course_of(old, end - life)[0] in (Course.STOPPED, Course.SLOWING)

    def _rose_with_the_heap(self, rows: Rows, end: int) -> bool:
        """Whether it has survivors from when its sites began, and the heap has gained as much, in step."""
        start = self._blocks.time_ns[rows[0]]
        if start - np.median(self._of_sites(rows, "first_ns")) > (end - start) * thresholds.LONGEST_PAUSE:
            return False
        since = (self._times >= start) & (self._times <= end)
        rise = rise_of(self._times[since], self._live[since], end)
        return bool(rise >= self._blocks.bytes[rows].sum() * (1 - thresholds.REPLACED_SHARE))

    def _was_replaced(self, rows: Rows) -> bool:
        """For a dump without lifetimes: whether the heap had as much before, which has since been freed."""
        start, stop = self._blocks.time_ns[rows[[0, -1]]].tolist()
        around = (self._times >= 2 * start - stop) & (self._times <= stop)
        gone = [
            live - self._work.kept_between(0, time)
            for time, live in zip(self._times[around].tolist(), self._live[around].tolist(), strict=True)
        ]
        return bool(gone) and np.mean(gone) >= self._blocks.bytes[rows].sum() * thresholds.REPLACED_SHARE

    def _has_freed(self, rows: Rows) -> bool:
        freed = self._site_sum(rows, "allocated_bytes") - self._site_sum(rows, "live_bytes")
        return bool(freed > self._blocks.bytes[rows].sum() * thresholds.FREED_SHARE)

    def _is_callback(self, rows: Rows) -> bool:
        return self._blocks.share(rows, self._blocks.user_code.is_callback) > thresholds.CALLBACK_SHARE

    def _site_sum(self, rows: Rows, column: str) -> float:
        same = np.isin(self._sites["stack"], self._blocks.stack[rows])
        return float(self._sites[column][same].sum(dtype=np.float64))

    def _of_sites(self, rows: Rows, column: str) -> NDArray[Any]:
        """A column of `site_times`, for each of these samples that it knows of."""
        stacks, wanted = self._site_times["stack"], self._blocks.stack[rows]
        order = self._order_of_site_times
        found = order[stacks.searchsorted(wanted[np.isin(wanted, stacks)], sorter=order)]
        return np.asarray(self._site_times[column][found])

    @cached_property
    def _order_of_site_times(self) -> NDArray[np.intp]:
        """Of the sites of one stack, the one that last reached a peak is first."""
        return np.lexsort((-self._site_times["peak_ns"], self._site_times["stack"]))

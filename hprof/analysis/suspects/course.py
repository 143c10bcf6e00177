"""The test for growth, on arrays alone: whether survivors come from all of a span of time, up to its end."""

from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.noise import is_beyond_chance
from hprof.analysis.suspects import thresholds


class Course(Enum):
    """What the evidence says of some memory. The first four are the answers of `course_of`."""

    GROWING = auto()
    SLOWING = auto()
    STOPPED = auto()
    TOO_FEW = auto()  # samples, or stretches of time with any
    TOO_BRIEF = auto()
    AT_START = auto()
    IMPORTED = auto()
    TURNOVER = auto()
    FULL = auto()
    UNSAMPLED = auto()


def course_of(times: NDArray[Any], end_ns: float) -> tuple[Course, int]:
    """`times` are those at which the live samples were allocated, in order. There is at least one.

    Also returns the first sample that the answer is of, since a container that was filled once may leak
    later. Each sample has one vote, so that no large block outweighs the rest.
    """
    course = _course(times, end_ns, thresholds.LEAST_LATE_SHARE)
    if course is not Course.GROWING:
        for share in thresholds.LATER_STARTS:
            first = int(times.searchsorted(times[0] + (end_ns - times[0]) * share))
            later = times[first:]
            if len(later) and _course(later, end_ns, thresholds.LEAST_LATE_SHARE_OF_PART) is Course.GROWING:
                return Course.GROWING, first
    return course, 0


def rise_of(times: NDArray[Any], sizes: NDArray[Any], end_ns: float) -> float:
    """How much a series of readings has gained for good, if it did so as a leak does. Else 0."""
    kept = np.minimum.accumulate(sizes[::-1])[::-1]
    if not len(kept) or kept[-1] <= kept[0]:
        return 0
    levels = np.linspace(kept[0], kept[-1], thresholds.STRETCHES + 1)[1:]
    course, first = course_of(times[kept.searchsorted(levels)], end_ns)
    return float(kept[-1] - kept[0]) * (1 - first / len(levels)) * (course is Course.GROWING)


def late_rise_of(times: NDArray[Any], sizes: NDArray[Any], start_ns: float, end_ns: float) -> float:
    """The same, of the later half of a span."""
    late = (times >= (start_ns + end_ns) / 2) & (times <= end_ns)
    return rise_of(times[late], sizes[late], end_ns)


def has_stopped(pause: float, count: int) -> bool:
    """Whether chance can't explain that all of `count` arrivals missed the last share of their span."""
    return bool((1 - pause) ** (count - 1) < thresholds.CHANCE)


def _course(times: NDArray[Any], end_ns: float, least_late_share: float) -> Course:
    count, places = len(times), (times - times[0]) / max(end_ns - times[0], times[-1] - times[0], 1)
    stretches = len(np.unique((places * thresholds.STRETCHES).astype(int).clip(max=thresholds.STRETCHES - 1)))
    pause, late = 1 - places[-1], np.count_nonzero(places >= 0.5)
    if pause > thresholds.LONGEST_PAUSE:
        is_sure = has_stopped(pause, count) or pause > 1 - thresholds.LONGEST_PAUSE
        return Course.STOPPED if is_sure else Course.TOO_FEW
    # The samples of one burst are one arrival.
    if has_stopped(pause, stretches):
        return Course.STOPPED
    if late < count * least_late_share:
        return Course.SLOWING if is_beyond_chance(count / 2 - late, count**0.5 / 2) else Course.TOO_FEW
    is_enough = count >= thresholds.LEAST_SAMPLES and stretches >= thresholds.LEAST_STRETCHES
    return Course.GROWING if is_enough else Course.TOO_FEW

"""Which suspects stand out, and in what order."""

import numpy as np

from hprof.analysis.allocations.blocks import Blocks
from hprof.analysis.suspects import thresholds
from hprof.analysis.suspects.suspect import Suspect


def ranked(suspects: list[Suspect], blocks: Blocks, total: int, ran_out: bool) -> list[Suspect]:
    """What keeps growing comes before what is only large. A last burst is no trend, unless it was fatal."""
    user_code = blocks.user_code
    suspects = [
        each
        for each in suspects
        if blocks.share(each.rows, user_code.is_library_import) < thresholds.IMPORTED_SHARE
        or (ran_out and each.bytes > total * thresholds.LEAST_SHARE_IF_IMPORTED)
    ]
    start, end = _working_time(blocks)
    recent = {each: each.growth for each in suspects if each.growth and each.growth.lasts(start, end)}
    trends = {
        each: growth
        for each, growth in recent.items()
        if growth.stop_ns - growth.start_ns >= (end - start) * thresholds.TREND_SHARE_OF_WORK
        or blocks.share(each.rows, user_code.is_callback) > thresholds.TREND_CALLBACK_SHARE
    }
    leading = set()
    for each, growth in recent.items():
        is_fatal = ran_out and each.bytes >= total * thresholds.LEAST_SHARE_IF_FATAL
        negligible = each.bytes / thresholds.NEGLIGIBLE_TREND_FACTOR
        rivals = (trend for other, trend in trends.items() if not ran_out or other.bytes > negligible)
        each.is_growing = not any(trend.start_ns >= growth.stop_ns for trend in rivals)
        if each.is_growing and (is_fatal or each in trends):
            leading.add(each)
    kept = [each for each in suspects if each in leading or each.bytes >= total * thresholds.LEAST_SHARE]
    return sorted(kept, key=lambda each: (each not in leading, -each.bytes))[: thresholds.MOST_SUSPECTS]


def _working_time(blocks: Blocks) -> tuple[int, int]:
    """From the first live allocation to the last, without the importing of libraries."""
    rows = np.flatnonzero(blocks.is_block)
    times = blocks.time_ns[rows[blocks.by_stack(rows, blocks.user_code.is_library_import) == 0]]
    return (int(times.min()), int(times.max())) if len(times) else (0, 0)

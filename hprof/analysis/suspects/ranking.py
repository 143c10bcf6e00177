"""Which suspects stand out, and in what order."""

from dataclasses import dataclass, field

import numpy as np

from hprof.analysis.allocations.blocks import Blocks, Rows
from hprof.analysis.owners.type_counts import TypeCount
from hprof.analysis.suspects.growth import Growth
from hprof.dumpfile.model import Site

MOST = 10
LEAST_BYTES = 3 << 20
# Shares of all that is allocated
LEAST_SHARE = 0.05
LEAST_SHARE_IF_GROWING = 0.02
_LEAST_SHARE_IF_FATAL = 0.1
_LEAST_SHARE_IF_IMPORTED = 0.5

_LEAST_SHARE_OF_TIME = 0.15


@dataclass(eq=False)
class Suspect:
    """`count` objects of `type`, with `length` entries in all, hold the bytes: `path[holder_step]`."""

    kind: str
    type: str
    bytes: int
    rows: Rows = field(default_factory=lambda: np.empty(0, np.intp))
    count: int = 0
    length: int = 0
    address: int | None = None
    path: list[str] = field(default_factory=list)
    holder_step: int = 0
    other_paths: list[list[str]] = field(default_factory=list)
    made_of: list[TypeCount] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    growth: Growth | None = None
    is_growing: bool = False
    is_chain: bool = False
    is_hidden_cycle: bool = False
    is_frozen: bool = False
    is_being_built: bool = False  # C code is still building it
    is_estimate: bool = False  # its objects are known only from samples


def ranked(suspects: list[Suspect], blocks: Blocks, total: int, ran_out: bool) -> list[Suspect]:
    """What keeps growing comes before what is only large. A last burst is no trend, unless it was fatal."""
    user_code = blocks.user_code
    suspects = [
        each
        for each in suspects
        if blocks.share(each.rows, user_code.is_library_import) < 0.6
        or (ran_out and each.bytes > total * _LEAST_SHARE_IF_IMPORTED)
    ]
    start, end = _working_time(blocks)
    recent = {each: each.growth for each in suspects if each.growth and each.growth.lasts(start, end)}
    trends = {
        each: growth
        for each, growth in recent.items()
        if growth.stop_ns - growth.start_ns >= (end - start) * _LEAST_SHARE_OF_TIME
        or blocks.share(each.rows, user_code.is_callback) > 0.5
    }
    leading = set()
    for each, growth in recent.items():
        is_fatal = ran_out and each.bytes >= total * _LEAST_SHARE_IF_FATAL
        rivals = (trend for other, trend in trends.items() if not ran_out or other.bytes > each.bytes / 10)
        each.is_growing = not any(trend.start_ns >= growth.stop_ns for trend in rivals)
        if each.is_growing and (is_fatal or each in trends):
            leading.add(each)
    kept = [each for each in suspects if each in leading or each.bytes >= total * LEAST_SHARE]
    return sorted(kept, key=lambda each: (each not in leading, -each.bytes))[:MOST]


def _working_time(blocks: Blocks) -> tuple[int, int]:
    """From the first live allocation to the last, without the importing of libraries."""
    rows = np.flatnonzero(blocks.is_block)
    times = blocks.time_ns[rows[blocks.by_stack(rows, blocks.user_code.is_library_import) == 0]]
    return (int(times.min()), int(times.max())) if len(times) else (0, 0)

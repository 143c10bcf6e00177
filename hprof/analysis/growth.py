"""Whether memory is still piling up, judged by the ages of its live sampled blocks."""

from typing import NamedTuple

import numpy as np

from hprof.analysis.blocks import Blocks, Rows
from hprof.dumpfile.table import Table

_LEAST_SAMPLES = 5
_LEAST_PAUSE_NS = 250_000_000


class Growth(NamedTuple):
    """Nearly all of some memory was allocated between two times."""

    start_ns: int
    stop_ns: int
    bytes: int

    @property
    def seconds(self) -> float:
        return (self.stop_ns - self.start_ns) / 1e9

    def lasts(self, start_ns: int, end_ns: int) -> bool:
        """Whether it went on until about `end_ns`: the last allocation, whatever idling followed."""
        slack = max((self.stop_ns - self.start_ns) * 0.25, (end_ns - start_ns) * 0.02, _LEAST_PAUSE_NS)
        return end_ns - self.stop_ns <= slack


def growth_of(blocks: Blocks, rows: Rows, total: int, timeline: Table) -> Growth | None:
    """None if the samples are too few to tell, or if the blocks only took the place of older ones."""
    if len(rows) < _LEAST_SAMPLES:
        return None
    rows = rows[np.argsort(blocks.time_ns[rows], kind="stable")]
    times, so_far = blocks.time_ns[rows], blocks.bytes[rows].cumsum()
    first, last = so_far.searchsorted([so_far[-1] * 0.02, so_far[-1] * 0.98])
    growth = Growth(int(times[first]), int(times[last]), min(total, int(so_far[-1])))
    if growth.seconds <= 0:
        return None
    before, after = timeline["time_ns"] <= growth.start_ns, timeline["time_ns"] >= growth.stop_ns
    if before.any():
        live = timeline["live_bytes"]
        now = max(
            int(live[after][0]) if after.any() else 0,
            int(blocks.bytes.sum()),
            int(live[~before].max(initial=0)),
        )
        if now - int(live[before][-1]) < growth.bytes / 3:
            return None
    return growth

"""Whether memory is still growing, judged by the ages of its live sampled blocks."""

from typing import NamedTuple

import numpy as np

from hprof.analysis.allocations.blocks import Blocks, Rows
from hprof.analysis.suspects import thresholds
from hprof.dumpfile.contents import Contents


class Growth(NamedTuple):
    """Some memory was allocated between two times. `bytes` is 0 if it only took the place of older blocks."""

    start_ns: int
    stop_ns: int
    bytes: int

    @property
    def seconds(self) -> float:
        return (self.stop_ns - self.start_ns) / 1e9

    def lasts(self, start_ns: int, end_ns: int) -> bool:
        """Whether it went on until about `end_ns`: the last allocation, whatever idling followed."""
        slack = max(
            (self.stop_ns - self.start_ns) * thresholds.PAUSE_SHARE_OF_SPAN,
            (end_ns - start_ns) * thresholds.PAUSE_SHARE_OF_WORK,
            thresholds.LEAST_PAUSE_NS,
        )
        return self.bytes > 0 and end_ns - self.stop_ns <= slack


class GrowthHistory:
    """What a dump's samples, sites and timeline say about when its memory was allocated."""

    def __init__(self, contents: Contents, blocks: Blocks) -> None:
        self._blocks, self._sites = blocks, contents.table("sites")
        timeline = contents.table("timeline")
        self._times, self._live = timeline["time_ns"], timeline["live_bytes"]
        self._live_now = int(blocks.bytes.sum())

    def growth_of(self, rows: Rows, total: int) -> Growth | None:
        """None if the samples are too few to tell."""
        blocks = self._blocks
        if not len(rows):
            return None
        rows = rows[np.argsort(blocks.time_ns[rows], kind="stable")]
        times, so_far = blocks.time_ns[rows], blocks.bytes[rows].cumsum()
        amount = min(total, int(so_far[-1]))
        is_one_block = blocks.bytes[rows].max() > so_far[-1] * thresholds.ONE_BLOCK_SHARE
        if len(rows) < thresholds.LEAST_SAMPLES or is_one_block:
            return self._of_one_block(int(rows[blocks.bytes[rows].argmax()]), amount)
        start, stop = times[so_far.searchsorted(so_far[-1] * np.array(thresholds.SPAN_QUANTILES))].tolist()
        if stop <= start:
            return None
        is_flat = self._rise_since(start) < amount / thresholds.TURNOVER_SIZE_TO_RISE
        is_turnover = (
            is_flat and self._allocated(rows)[0] > thresholds.TURNOVER_ALLOCATED_TO_LIVE * so_far[-1]
        )
        return Growth(start, stop, 0 if is_turnover else amount)

    def _of_one_block(self, row: int, amount: int) -> Growth | None:
        """A buffer grows by being made anew, ever larger. The timeline tells since when."""
        size, stop = self._blocks.bytes[row], int(self._blocks.time_ns[row])
        allocated, count = self._allocated(np.array([row]))
        if (
            allocated < thresholds.BUFFER_ALLOCATED_TO_SIZE * size
            or count < thresholds.BUFFER_LEAST_BLOCKS
            or allocated / count > thresholds.BUFFER_MEAN_SHARE * size
        ):
            return None
        then = self._live[self._times <= stop]
        low = self._times[: len(then)][then <= self._live_now - amount * thresholds.BUFFER_START_SHARE]
        return Growth(int(low[-1]), stop, amount) if len(low) and low[-1] < stop else None

    def _rise_since(self, time_ns: int) -> float:
        before = self._times <= time_ns
        if not before.any():
            return float("inf")
        return max(self._live_now, int(self._live[~before].max(initial=0))) - int(self._live[before][-1])

    def _allocated(self, rows: Rows) -> tuple[float, float]:
        """The bytes and the blocks that these blocks' sites have allocated in all."""
        same = np.isin(self._sites["stack"], self._blocks.stack[rows])
        amount, count = (self._sites[column][same].sum() for column in ("allocated_bytes", "allocated_count"))
        return float(amount), float(count)

"""Tells a difference between two estimates from the chance of sampling."""

from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.blocks import Blocks

# How often chance alone may pass for a change, in a whole list of differences.
_FALSE_ALARMS = 0.002


def is_beyond_chance(difference: float, error: float, among: int = 1) -> bool:
    """`error` is the difference's standard error. The more are looked at, the further chance takes one."""
    return abs(difference) > error * NormalDist().inv_cdf(1 - _FALSE_ALARMS / 2 / max(among, 1))


class SampledSide:
    """One of two dumps. A sample that the other has too is the same block, so it adds no noise."""

    def __init__(self, blocks: Blocks, other: Blocks) -> None:
        self.blocks = blocks
        self.is_shared = blocks.is_block & np.isin(_identities(blocks), _identities(other)[other.is_block])
        self.variance: NDArray[np.float64] = blocks.bytes**2 * (1 - 1 / np.maximum(blocks.weight, 1))
        self.noise: NDArray[np.float64] = self.variance * ~self.is_shared


def _identities(blocks: Blocks) -> NDArray[Any]:
    """An address is used again, but not in the same nanosecond."""
    mixed: NDArray[Any] = blocks.address.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed ^= blocks.time_ns.astype(np.uint64)
    return mixed

"""Measures one cell."""

import time
from typing import Any

from hprof.dumpfile.model import Site
from hprof.engine.own_code import own_code
from hprof.engine.profiler import Profiler

_LEAST_PEAK_SAMPLES = 3  # a brief allocation that happens to be sampled reads as a peak, and those add up


class CellWatch:
    def __init__(self, profiler: Profiler) -> None:
        self._sampler = sampler = profiler.sampler
        with own_code:
            self._before = {_key(site): site.live_bytes for site in sampler.sites() if site.live_bytes}
            sampler.reset_peak()
            self._start_ns, self._start_bytes = time.time_ns(), sampler.live_bytes

    def figures(self) -> dict[str, Any]:
        """As `CellFigures` in hprof/analysis/notebook/question.py. Each is counted from the cell's start."""
        sampler = self._sampler
        figures = {
            "start_ns": self._start_ns,
            "stop_ns": time.time_ns(),
            "peak_bytes": max(sampler.peak_bytes - self._start_bytes, 0),
            "added_bytes": sampler.live_bytes - self._start_bytes,
        }
        rises = ((site.peak_bytes - self._before.get(_key(site), 0), site.stack) for site in sampler.sites())
        least = _LEAST_PEAK_SAMPLES * sampler.interval
        return figures | {"peaks": [each for each in rises if each[0] >= least]}


def _key(site: Site) -> object:
    return site.stack, site.native, site.heap

"""Compares the sampler's estimates with allocations of known size, made from C so that nothing else is."""

import json
import sys
from pathlib import Path

from libraries import compile_library
from running import run

PROGRAMS = Path(__file__).parent.parent / "sampler" / "programs"


def build_allocator(folder):
    return compile_library(PROGRAMS / "allocate.c", folder / "allocate.so", "-O2")


def estimate(folder, library, cases, env=None):
    """Each case's mean estimates over seeds, as ratios to the truth. See programs/estimate.py."""
    command = [sys.executable, PROGRAMS / "estimate.py", library, json.dumps(cases)]
    return json.loads(run(command, folder, env=env).stdout)


def assert_unbiased(cases, results):
    for case, result in zip(cases, results, strict=True):
        for figure in ("live_bytes", "allocated_bytes", "live_count"):
            assert abs(result[figure] - 1) < 0.03, (case, result)
        assert result["left_bytes"] == 0, (case, result)

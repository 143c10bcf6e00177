"""Usage: estimate.py LIBRARY CASES.

A case is [family, way, size, intervals, seeds, bytes for each interval].
"""

import ctypes
import gc
import json
import statistics
import sys

import hprof

FAMILIES = ["object", "mem", "raw"]
REQUESTED = {"malloc": 2, "calloc": 2, "grow": 1.5, "shrink": 3}

library = ctypes.PyDLL(sys.argv[1])
library.allocate.restype = ctypes.c_void_p
library.allocate.argtypes = [ctypes.c_int, ctypes.c_int, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_void_p]
library.release.argtypes = [ctypes.c_int, ctypes.c_void_p]
sampler = hprof.start({"oom.enabled": False}).sampler


def known_site(*arguments):
    return library.allocate(*arguments)


def totals():
    sites = [site for site in sampler.sites() if any(frame.function == "known_site" for frame in site.stack)]
    figures = {name: sum(getattr(site, name) for site in sites) for name in ("live_bytes", "live_count")}
    figures["allocated_bytes"] = sum(site.allocated_bytes for site in sites)
    return figures | {"live_error": sum(site.live_error**2 for site in sites) ** 0.5}


def measure(family, way, size, intervals, seeds, amount):
    family, count, runs = FAMILIES.index(family), max(1, amount // size), []
    live = size * count * len(intervals)
    truth = {"live_bytes": live, "live_error": live, "live_count": live / size}
    truth["allocated_bytes"] = live * REQUESTED[way]
    for seed in range(seeds):
        before, blocks = totals(), None
        for turn, interval in enumerate(intervals):
            sampler.start(interval, seed=None if turn else seed)
            blocks = known_site(family, list(REQUESTED).index(way), size, count, blocks)
        after = totals()
        runs.append({name: (after[name] - before[name]) / truth[name] for name in truth})
        library.release(family, blocks)
        del blocks
    means = {name: statistics.mean(run[name] for run in runs) for name in truth}
    spread = statistics.stdev(run["live_bytes"] for run in runs)
    gc.collect()  # empties the free lists, where a temporary of the call itself may wait
    # pymalloc's table of arenas may have grown on the same line, and is truly live.
    left = sampler.samples(function="known_site")
    books = sum(
        round(each.size * each.weight) for each in left if each.size not in (size // 2, size, size * 2)
    )
    return means | {"spread": spread, "left_bytes": totals()["live_bytes"] - books}


print(json.dumps([measure(*case) for case in json.loads(sys.argv[2])]))

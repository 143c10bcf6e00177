"""What one process says of itself, as values that JSON can hold."""

import os
from collections import Counter
from typing import Any

import hprof


def figures(profiler: hprof.Profiler) -> dict[str, Any]:
    usage, all_sites = profiler.guard.usage(), profiler.sampler.sites()
    lines: Counter[tuple[str, str, int]] = Counter()
    for site in all_sites:
        if site.live_bytes and (frame := next((frame for frame in site.stack if not frame.native), None)):
            lines[frame.function, frame.file, frame.line] += site.live_bytes
    return {
        "pid": os.getpid(),
        "resident_bytes": usage.rss_bytes,
        "used_bytes": usage.used_bytes,
        "limit_bytes": usage.limit_bytes,
        "live_bytes": sum(site.live_bytes for site in all_sites),
        "native_live_bytes": sum(site.live_bytes for site in all_sites if site.native),
        "peak_bytes": profiler.sampler.peak_bytes,
        "allocated_bytes": sum(site.allocated_bytes for site in all_sites),
        "lines": lines.most_common(profiler.config["prometheus.sites"]),
        "counters": profiler.counters(),
    }


def sites(profiler: hprof.Profiler) -> dict[str, Any]:
    """Stacks share most of their frames, so each frame is listed once."""
    frames: dict[hprof.Frame, int] = {}
    rows = [
        [[frames.setdefault(frame, len(frames)) for frame in site.stack], *site[1:]]
        for site in profiler.sampler.sites()
    ]
    return {"pid": os.getpid(), "interval": profiler.sampler.interval, "frames": list(frames), "sites": rows}


def sites_of(reading: dict[str, Any]) -> list[hprof.Site]:
    frames = [hprof.Frame(*frame) for frame in reading["frames"]]
    return [hprof.Site(tuple(frames[index] for index in stack), *rest) for stack, *rest in reading["sites"]]

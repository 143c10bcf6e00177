"""What one process says of itself, as values that JSON can hold."""

import os
from collections import Counter
from typing import Any

import hprof
from hprof_prometheus.leaks import Leaks, Place


def figures(profiler: hprof.Profiler, leaks: Leaks) -> dict[str, Any]:
    usage, all_sites = profiler.guard.usage(), profiler.sampler.sites()
    lines: Counter[Place] = Counter()
    for site in all_sites:
        frames = profiler.leaks.own_frames(site.stack) if site.live_bytes else ()
        if frames and not frames[0].native:
            lines[frames[0][:3]] += site.live_bytes
    return {
        "pid": os.getpid(),
        "resident_bytes": usage.rss_bytes,
        "used_bytes": usage.used_bytes,
        "limit_bytes": usage.limit_bytes,
        "limit_kind": usage.limit_kind,
        "leaks": leaks.rates(),
        "live_bytes": sum(site.live_bytes for site in all_sites),
        "native_live_bytes": sum(site.live_bytes for site in all_sites if site.native),
        "peak_bytes": profiler.sampler.peak_bytes,
        "allocated_bytes": sum(site.allocated_bytes for site in all_sites),
        "lines": lines.most_common(profiler.config["prometheus.sites"]),
        "counters": profiler.counters(),
    }


def sites(profiler: hprof.Profiler, forked_from: int | None) -> dict[str, Any]:
    """Stacks share most of their frames, so each frame is listed once."""
    frames: dict[hprof.Frame, int] = {}
    rows = [
        [[frames.setdefault(frame, len(frames)) for frame in site.stack], *site[1:], site.labels]
        for site in profiler.sampler.sites()
    ]
    return {
        "pid": os.getpid(),
        "forked_from": forked_from,
        "interval": profiler.sampler.interval,
        "frames": list(frames),
        "sites": rows,
    }


def sites_of(reading: dict[str, Any]) -> list[hprof.Site]:
    frames = [hprof.Frame(*frame) for frame in reading["frames"]]
    return [
        hprof.Site(tuple(frames[index] for index in stack), *rest)._replace(labels=labels)
        for stack, *rest, labels in reading["sites"]
    ]

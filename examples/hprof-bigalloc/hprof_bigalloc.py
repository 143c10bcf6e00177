"""Names each line that makes a big allocation, once."""

import sys
from collections.abc import Sequence

import hprof

_threshold = 0
_named: set[hprof.Frame] = set()


@hprof.hookimpl
def hprof_options() -> list[hprof.Option]:
    return [hprof.Option("bigalloc.threshold", "size", "16MiB", "Name allocations of this size or more.")]


@hprof.hookimpl
def hprof_reconfigure(profiler: hprof.Profiler) -> None:
    global _threshold
    _threshold = profiler.config["bigalloc.threshold"]


@hprof.hookimpl
def hprof_start(profiler: hprof.Profiler) -> None:
    _named.clear()
    hprof_reconfigure(profiler)


@hprof.hookimpl
def hprof_allocation(events: Sequence[hprof.AllocationEvent]) -> None:
    for event in events:
        frame = next((frame for frame in event.stack if frame.line), None)  # native frames have line 0
        if event.size >= _threshold and frame and frame not in _named:
            _named.add(frame)
            print(f"bigalloc: {event.size >> 20} MiB at {frame.file}:{frame.line}", file=sys.stderr)

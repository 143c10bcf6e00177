"""Records every allocation, for exact figures and object ids. It is off by default."""

from __future__ import annotations

import hprof


@hprof.hookimpl
def hprof_options() -> list[hprof.Option]:
    return [
        hprof.Option("tracking.enabled", "bool", False, "Record every allocation, free and move."),
        hprof.Option(
            "tracking.interval",
            "duration",
            "50ms",
            'The length of a time slice. With "manual", only tracker.update() ends one.',
            words=("manual",),
        ),
        hprof.Option("tracking.trace_allocations", "bool", True, "Record the stack of each allocation."),
    ]


@hprof.hookimpl
def hprof_start(profiler: hprof.Profiler) -> None:
    config = profiler.config
    if config["tracking.enabled"]:
        profiler.tracker.start(
            config["tracking.interval"], trace_allocations=config["tracking.trace_allocations"]
        )


@hprof.hookimpl
def hprof_reconfigure(profiler: hprof.Profiler, changed: frozenset[str]) -> None:
    if not any(key.startswith("tracking.") for key in changed):
        return
    if profiler.config["tracking.enabled"]:
        hprof_start(profiler)
    elif "tracking.enabled" in changed:
        profiler.tracker.stop()


@hprof.hookimpl
def hprof_stop(profiler: hprof.Profiler) -> None:
    if not profiler.config["tracking.enabled"] or not profiler.tracker.running:
        return
    if profiler.running:
        profiler.tracker.stop()
    else:  # the ids must last until every plugin has stopped, for the exit dump
        profiler.tracker.update()

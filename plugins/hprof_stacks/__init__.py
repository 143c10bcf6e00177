"""Samples every thread's stack at an interval, so that a report can say what ran while memory grew."""

from __future__ import annotations

import hprof

_is_sampling = False


@hprof.hookimpl
def hprof_options() -> list[hprof.Option]:
    return [
        hprof.Option("stacks.enabled", "bool", False, "Sample the stack and state of every thread."),
        hprof.Option(
            "stacks.interval",
            "duration",
            "10ms",
            "The mean time between samples.",
            minimum="1ms",
            maximum="1h",
        ),
        hprof.Option("stacks.depth", "int", 255, "The most frames in a stack.", minimum=1, maximum=255),
    ]


@hprof.hookimpl
def hprof_start(profiler: hprof.Profiler) -> None:
    global _is_sampling
    if profiler.config["stacks.enabled"]:
        profiler.stack_sampler.start(
            profiler.config["stacks.interval"], depth=profiler.config["stacks.depth"]
        )
        _is_sampling = True


@hprof.hookimpl
def hprof_reconfigure(profiler: hprof.Profiler, changed: frozenset[str]) -> None:
    if any(key.startswith("stacks.") for key in changed):
        hprof_stop(profiler)
        hprof_start(profiler)


@hprof.hookimpl
def hprof_stop(profiler: hprof.Profiler) -> None:
    global _is_sampling
    if _is_sampling:
        _is_sampling = False
        profiler.stack_sampler.stop()

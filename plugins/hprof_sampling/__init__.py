"""Samples allocations, so that a report can say which line allocated the memory."""

from __future__ import annotations

import hprof


@hprof.hookimpl
def hprof_options() -> list[hprof.Option]:
    return [
        hprof.Option("sampling.enabled", "bool", True, "Sample allocations, and keep a flight recorder."),
        hprof.Option(
            "sampling.interval",
            "size",
            "512KiB",
            "The mean number of allocated bytes between samples.",
            minimum=1,
            maximum="2GiB",
        ),
        hprof.Option(
            "sampling.stack_depth", "int", 128, "The most Python frames in a stack.", minimum=1, maximum=512
        ),
        hprof.Option("sampling.native", "bool", True, "Also sample malloc and mmap in every loaded library."),
    ]


@hprof.hookimpl
def hprof_start(profiler: hprof.Profiler) -> None:
    config = profiler.config
    if config["sampling.enabled"]:
        profiler.sampler.start(
            config["sampling.interval"],
            stack_depth=config["sampling.stack_depth"],
            native=config["sampling.native"],
        )
        profiler.recorder.start()


@hprof.hookimpl
def hprof_reconfigure(profiler: hprof.Profiler, changed: frozenset[str]) -> None:
    if not any(key.startswith("sampling.") for key in changed):
        return
    if profiler.config["sampling.enabled"]:
        hprof_start(profiler)
    elif "sampling.enabled" in changed:
        hprof_stop(profiler)


@hprof.hookimpl
def hprof_stop(profiler: hprof.Profiler) -> None:
    profiler.sampler.stop()
    if (
        profiler.running
    ):  # else the recorder stays to the end, in case the last dump is what kills the process
        profiler.recorder.stop()

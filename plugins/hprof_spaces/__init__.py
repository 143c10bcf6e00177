"""Puts a tree of where the resident memory is into every dump."""

from __future__ import annotations

from collections.abc import Callable

import hprof

_cancel_timer: Callable[[], None] | None = None


@hprof.hookimpl
def hprof_options() -> list[hprof.Option]:
    return [
        hprof.Option("spaces.enabled", "bool", True, "Say in each dump where the resident memory is."),
        hprof.Option(
            "spaces.interval",
            "duration",
            "5s",
            "How often providers are asked for the figures that an out-of-memory dump will use.",
            minimum="10ms",
        ),
    ]


@hprof.hookimpl
def hprof_start(profiler: hprof.Profiler) -> None:
    global _cancel_timer
    if profiler.config["spaces.enabled"]:
        profiler.spaces.start()
        _cancel_timer = profiler.every(profiler.config["spaces.interval"], profiler.spaces.refresh)


@hprof.hookimpl
def hprof_reconfigure(profiler: hprof.Profiler, changed: frozenset[str]) -> None:
    if any(key.startswith("spaces.") for key in changed):
        hprof_stop(profiler)
        hprof_start(profiler)


@hprof.hookimpl(trylast=True)  # after the dump at exit
def hprof_stop(profiler: hprof.Profiler) -> None:
    global _cancel_timer
    if _cancel_timer:
        _cancel_timer()
    _cancel_timer = None
    profiler.spaces.stop()

"""Leaves a dump when memory runs out: near a limit, and when an allocation fails."""

from __future__ import annotations

import hprof


@hprof.hookimpl
def hprof_options() -> list[hprof.Option]:
    return [
        hprof.Option(
            "oom.enabled", "bool", True, "Dump near the memory limit, and when an allocation fails."
        ),
        hprof.Option(
            "oom.limit",
            "size",
            "auto",
            "A soft limit on the RSS. With auto, the limit is the cgroup's, an rlimit, or the machine's.",
            words=("auto",),
            minimum="1MiB",
        ),
        hprof.Option(
            "oom.threshold", "fraction", "90%", "The share of the limit at which to dump.", minimum="1%"
        ),
        hprof.Option(
            "oom.max_dumps",
            "int",
            3,
            "How many out-of-memory dumps a process keeps. A new one replaces the least useful.",
            minimum=0,
            maximum=100,
        ),
        hprof.Option(
            "oom.action",
            "choice",
            "continue",
            "What follows the dump: nothing, a MemoryError, or exit status 3.",
            words=("continue", "raise", "exit"),
        ),
    ]


@hprof.hookimpl
def hprof_start(profiler: hprof.Profiler) -> None:
    config = profiler.config
    if not config["oom.enabled"]:
        profiler.guard.disarm()
        return
    profiler.guard.arm(
        limit=None if config["oom.limit"] == "auto" else config["oom.limit"],
        threshold=config["oom.threshold"],
        max_dumps=config["oom.max_dumps"],
        action=config["oom.action"],
    )


@hprof.hookimpl
def hprof_reconfigure(profiler: hprof.Profiler, changed: frozenset[str]) -> None:
    if any(key.startswith("oom.") or key in ("output_dir", "disk_budget") for key in changed):
        hprof_start(profiler)


@hprof.hookimpl
def hprof_stop(profiler: hprof.Profiler) -> None:
    profiler.guard.disarm()

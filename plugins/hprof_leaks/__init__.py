"""Warns of a line whose memory keeps growing. The rest is imported once there is something to look at."""

from __future__ import annotations

from typing import TYPE_CHECKING

import hprof
from hprof_leaks.thresholds import LEAST_WATCHED_BYTES

if TYPE_CHECKING:
    from hprof_leaks.lookout import Lookout

_profiler: hprof.Profiler | None = None
_lookout: Lookout | None = None


def _on_change(changed: list[hprof.Sample], gone: set[int], allocated_bytes: int) -> None:
    global _lookout
    if _profiler is None:
        return
    if _lookout is None:
        from hprof_leaks.lookout import Lookout

        _lookout = Lookout(_profiler)
    _lookout.look(changed, gone, allocated_bytes)


@hprof.hookimpl
def hprof_options() -> list[hprof.Option]:
    return [
        hprof.Option("leaks.enabled", "bool", True, "Warn of a line whose memory keeps growing."),
        hprof.Option(
            "leaks.window",
            "duration",
            "60s",
            "How often to look for a leak. A warning takes at least ten windows of growth.",
            minimum="10ms",
        ),
    ]


@hprof.hookimpl
def hprof_start(profiler: hprof.Profiler) -> None:
    global _profiler
    if profiler.config["leaks.enabled"]:
        _profiler = profiler
        profiler.leaks.watch(profiler.config["leaks.window"], LEAST_WATCHED_BYTES, _on_change)
    else:
        hprof_stop()


@hprof.hookimpl
def hprof_reconfigure(profiler: hprof.Profiler, changed: frozenset[str]) -> None:
    if any(key.startswith("leaks.") for key in changed):
        hprof_start(profiler)


@hprof.hookimpl
def hprof_fork() -> None:
    global _lookout
    lookout, _lookout = _lookout, None
    if lookout is not None:
        lookout.leave_to_parent()


@hprof.hookimpl(tryfirst=True)  # while the other plugins can still hear of a leak
def hprof_stop() -> None:
    global _profiler, _lookout
    profiler, lookout, _profiler, _lookout = _profiler, _lookout, None, None
    if profiler is not None:
        profiler.leaks.unwatch()
    if lookout is not None:
        lookout.stop()

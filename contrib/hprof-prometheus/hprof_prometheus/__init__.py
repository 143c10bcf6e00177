"""Serves hprof's metrics to Prometheus, and its heap profile to pprof. It never serves a heap dump."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import hprof

if TYPE_CHECKING:
    from hprof_prometheus.worker import Worker

_worker: Worker | None = None
_forked_from: int | None = None


@hprof.hookimpl
def hprof_options() -> list[hprof.Option]:
    option = hprof.Option
    return [
        option("prometheus.port", "int", 0, "The port to serve on; 0 is off.", minimum=0, maximum=65535),
        option("prometheus.host", "text", "127.0.0.1", "The address to listen on."),
        option("prometheus.sites", "int", 10, "How many of the largest lines get a metric.", minimum=0),
    ]


@hprof.hookimpl
def hprof_start(profiler: hprof.Profiler) -> None:
    global _worker
    if profiler.config["prometheus.port"]:
        from hprof_prometheus.worker import Worker

        _worker = Worker(profiler, _forked_from)


@hprof.hookimpl
def hprof_stop(profiler: hprof.Profiler) -> None:
    global _worker
    if _worker:
        _worker.close()
        _worker = None


@hprof.hookimpl
def hprof_reconfigure(profiler: hprof.Profiler, changed: frozenset[str]) -> None:
    if changed & {"prometheus.port", "prometheus.host"}:
        hprof_stop(profiler)
        hprof_start(profiler)


@hprof.hookimpl
def hprof_leak(event: hprof.LeakEvent) -> None:
    if _worker:
        _worker.leaks.follow(event)


@hprof.hookimpl
def hprof_fork(profiler: hprof.Profiler) -> None:
    global _forked_from
    _forked_from = os.getppid()
    hprof_stop(profiler)
    hprof_start(profiler)

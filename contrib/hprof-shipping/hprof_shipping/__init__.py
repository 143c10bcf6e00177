"""Copies out-of-memory dumps to an fsspec URL, so that they outlive the machine."""

from __future__ import annotations

from typing import TYPE_CHECKING

import hprof

if TYPE_CHECKING:
    from hprof_shipping.shipper import Shipper

_shipper: Shipper | None = None


@hprof.hookimpl
def hprof_options() -> list[hprof.Option]:
    option = hprof.Option
    return [
        option("shipping.url", "text", None, "The folder to copy dumps to, such as s3://bucket/dumps."),
        option("shipping.retry", "duration", "30s", "The time between tries.", minimum="100ms"),
        option("shipping.timeout", "duration", "2min", "How long one try may take.", minimum="1s"),
        option("shipping.headroom", "size", "128MiB", "The free memory that a copy waits for."),
    ]


@hprof.hookimpl
def hprof_start(profiler: hprof.Profiler) -> None:
    global _shipper
    if profiler.config["shipping.url"]:
        from hprof_shipping.shipper import Shipper

        _shipper = Shipper(profiler)


@hprof.hookimpl
def hprof_reconfigure(profiler: hprof.Profiler, changed: frozenset[str]) -> None:
    if any(key.startswith("shipping.") or key == "output_dir" for key in changed):
        hprof_fork(profiler)


@hprof.hookimpl
def hprof_fork(profiler: hprof.Profiler) -> None:
    global _shipper
    if _shipper:
        _shipper.cancel()
        _shipper = None
    hprof_start(profiler)


@hprof.hookimpl
def hprof_oom(event: hprof.OOMEvent) -> None:
    if _shipper and event.dump_path:
        _shipper.add(event.dump_path)


@hprof.hookimpl
def hprof_stop() -> None:
    global _shipper
    shipper, _shipper = _shipper, None
    if shipper:
        shipper.cancel()
        shipper.finish()

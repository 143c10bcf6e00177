"""The workers' figures as Prometheus metrics."""

from collections.abc import Iterator
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

_GAUGES = {
    "resident_bytes": "The process's resident memory.",
    "used_bytes": "What counts against the limit. Workers that share a cgroup all give the cgroup's figure.",
    "limit_bytes": "The memory limit with the least room left.",
    "live_bytes": "The estimate of allocated bytes that are still alive.",
    "native_live_bytes": "The part of hprof_live_bytes that came from malloc or mmap.",
    "peak_bytes": "The highest that hprof_live_bytes has been.",
    "pid": "The worker's process id.",
}


class Workers:
    """A collector of one scrape's answers, by worker number."""

    def __init__(self, answers: dict[int, Any]) -> None:
        self._answers = answers

    def collect(self) -> Iterator[Metric]:
        worker = ["worker"]
        up = GaugeMetricFamily("hprof_up", "Whether the worker answered in time.", labels=worker)
        gauges = {
            key: GaugeMetricFamily(f"hprof_{key}", text, labels=worker) for key, text in _GAUGES.items()
        }
        allocated = CounterMetricFamily("hprof_allocated_bytes", "The estimate of all bytes.", labels=worker)
        lines = GaugeMetricFamily(
            "hprof_line_live_bytes",
            "The live bytes of the lines that hold the most.",
            labels=[*worker, "function", "file", "line"],
        )
        events = CounterMetricFamily("hprof_events", "hprof's own counters.", labels=[*worker, "name"])
        for number, figures in sorted(self._answers.items()):
            label = [str(number)]
            up.add_metric(label, figures is not None)
            if figures is None:
                continue
            for key, gauge in gauges.items():
                if figures[key] is not None:
                    gauge.add_metric(label, figures[key])
            allocated.add_metric(label, figures["allocated_bytes"])
            for place, live_bytes in figures["lines"]:
                lines.add_metric([*label, *map(_text, place)], live_bytes)
            for name, count in figures["counters"].items():
                events.add_metric([*label, _text(name)], count)
        yield from (up, *gauges.values(), allocated, lines, events)


def _text(value: object) -> str:
    """A file's name may not be UTF-8."""
    return str(value).encode(errors="backslashreplace").decode()

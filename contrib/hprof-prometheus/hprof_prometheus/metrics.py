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
        yield from (up, *gauges.values(), allocated, lines, events, *self._leaks())

    def _leaks(self) -> tuple[Metric, Metric]:
        names = ["worker", "function", "file", "line", "during"]
        rates = GaugeMetricFamily("hprof_leak_bytes_per_second", "How fast a line leaks.", labels=names)
        times = GaugeMetricFamily(
            "hprof_leak_seconds_to_limit",
            "When the leaks together will fill the worker's limit.",
            labels=names,
        )
        leaking = {
            number: each for number, each in sorted(self._answers.items()) if each and each.get("leaks")
        }
        for number, figures in leaking.items():
            sharers = (each for each in leaking.values() if each is figures or _share_a_limit(each, figures))
            together = sum(rate for each in sharers for _, rate in each["leaks"])
            for place, rate in figures["leaks"]:
                labels = [str(number), *map(_text, place)]
                rates.add_metric(labels, rate)
                if limit := figures["limit_bytes"]:
                    times.add_metric(labels, max(limit - figures["used_bytes"], 0) / together)
        return rates, times


def _share_a_limit(one: dict[str, Any], other: dict[str, Any]) -> bool:
    is_same = all(one[key] == other[key] for key in ("limit_kind", "limit_bytes"))
    return is_same and one["limit_kind"] in ("cgroup", "machine")


def _text(value: object) -> str:
    """A file's name may not be UTF-8."""
    return str(value).encode(errors="backslashreplace").decode()

"""Reads the folders of a worker's lives, and prints what each says as JSON. Runs as a process of its own."""

import json
import sys
from bisect import bisect_right
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import hprof
from hprof_dask import _journal
from hprof_dask._journal import Stretch

_MOST_SUSPECTS = 3
_MOST_TASKS = 20


def examine(folder: Path) -> dict[str, Any] | None:
    """None for a worker that ended well, and left nothing."""
    if not any(file.suffix in (".hpdump", ".hprec") for file in folder.iterdir()):
        return None
    stretches = _journal.read(folder)
    running = [{"name": stretch.name, "key": stretch.key} for stretch in stretches if not stretch.end_ns]
    life = {"folder": str(folder), "pid": int(folder.name.rpartition("-")[2]), "running": running}
    try:
        dump = hprof.load(folder)
        report = dump.report()
    except hprof.Error as error:
        return life | {"error": str(error)}
    return life | {
        **{key: report[key] for key in ("reason", "failed_request", "verdict")},
        **{key: report["process"][key] for key in ("rss_bytes", "limit_bytes")},
        "suspects": report["suspects"][:_MOST_SUSPECTS],
        "tasks": _tasks(dump, stretches)[:_MOST_TASKS],
    }


def _tasks(dump: hprof.Dump, stretches: list[Stretch]) -> list[dict[str, Any]]:
    """Live bytes by task name: each sampled block counts for the task that its thread was running."""
    by_thread = defaultdict(list)
    for stretch in stretches:
        by_thread[stretch.thread_id].append(stretch)
    live: Counter[str] = Counter()
    for sample in dump.samples(kind=("object", "native")):
        own = by_thread.get(sample.thread_id, [])
        index = bisect_right(own, sample.time_ns, key=lambda stretch: stretch.start_ns) - 1
        if index >= 0 and sample.time_ns <= (own[index].end_ns or sample.time_ns):
            live[own[index].name] += round(sample.size * sample.weight)
    last_key = {stretch.name: stretch.key for stretch in stretches}
    return [{"name": name, "key": last_key[name], "live_bytes": count} for name, count in live.most_common()]


if __name__ == "__main__":
    json.dump(list(filter(None, (examine(Path(folder)) for folder in sys.argv[1:]))), sys.stdout)

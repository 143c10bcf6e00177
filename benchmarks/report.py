"""`hprof report` on a dump of big_heap.py, against one `gc.collect()` of that heap."""

import json
import statistics
import tempfile
from pathlib import Path

from benchmarks.harness import PYTHON, WORKLOADS, Figure, run

_BUILD = """
import gc, json, sys, time
import big_heap, hprof

with hprof.start():
    gc.disable()
    STORE = big_heap.build(int(sys.argv[1]))
    collections = []
    for _ in range(3):
        start = time.process_time()
        gc.collect()
        collections.append(time.process_time() - start)
    hprof.snapshot(sys.argv[2])
print(json.dumps(collections))
"""


def measure(quick: bool) -> list[Figure]:
    """A quick run is too small for the targets, since start-up takes much of it."""
    wanted, label = (2_000_000, "2M") if quick else (20_000_000, "20M")
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "big.hpdump")
        built = run([PYTHON, "-c", _BUILD, wanted, dump], {"PYTHONPATH": str(WORKLOADS)})
        reports = [run([PYTHON, "-m", "hprof", "report", dump, "--json"]) for _ in range(3)]
    collection = statistics.median(json.loads(built.stdout))
    seconds = statistics.median(report.cpu_seconds for report in reports)
    objects = json.loads(reports[0].stdout)["heap"]["objects"]
    peak = max(report.peak_rss_bytes for report in reports)
    return [
        Figure(
            f"report, {label} objects: CPU against gc.collect()",
            seconds / collection,
            target=None if quick else 5,
            note=f"{seconds:.2f} s against {collection:.2f} s",
        ),
        Figure(
            f"report, {label} objects: peak memory",
            peak / objects,
            "B/object",
            target=None if quick else 80,
            note=f"{peak / 2**20:,.0f} MiB for {objects:,} objects",
        ),
    ]

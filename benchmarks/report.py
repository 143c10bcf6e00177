"""`hprof report` and a following `hprof why` on a dump of big_heap.py, beside the first release's."""

import json
import statistics
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import first_release
from benchmarks.harness import PYTHON, WORKLOADS, Figure, Run, interleave, ratio, run

_MIB = 1 << 20
_BUILD = """
import gc, os, sys
import big_heap, hprof

hprof.start()
gc.disable()
STORE = big_heap.build(int(sys.argv[1]))
os._exit(hprof.snapshot(sys.argv[2]).status != "complete")
"""


def _dump(folder: str, objects: int) -> Path:
    dump = Path(folder, f"{objects}.hpdump")
    run([PYTHON, "-c", _BUILD, objects, dump], {"PYTHONPATH": str(WORKLOADS)})
    return dump


def _ask(python: str, dump: Path) -> tuple[Run, Run]:
    """A first report, with no index yet, and then `why`."""
    with tempfile.TemporaryDirectory(dir=dump.parent) as cache:
        command, env = [python, "-m", "hprof"], {"XDG_CACHE_HOME": cache}
        report = run([*command, "report", dump, "--json"], env, watches_memory=True)
        return report, run([*command, "why", dump, "Order"], env)


def _wall(runs: list[tuple[Run, Run]], step: int) -> list[float]:
    return [each[step].wall_seconds for each in runs]


def measure(quick: bool) -> list[Figure]:
    """A quick run is too small for the targets, since start-up takes much of it."""
    millions = 2 if quick else 20
    with tempfile.TemporaryDirectory() as folder:
        dump, large = (_dump(folder, times * millions * 10**6) for times in (1, 5))
        contenders = {"now": (PYTHON, dump), "then": (first_release.python(), dump), "large": (PYTHON, large)}
        runs = interleave(
            {name: partial(_ask, *each) for name, each in contenders.items()}, 3 if quick else 7
        )

    def timed(title: str, step: int, target: float, name: str = "now", base: str = "then") -> Figure:
        times = _wall(runs[name], step), _wall(runs[base], step)
        note = "{:.2f} s against {:.2f} s".format(*map(statistics.median, times))
        return Figure(title, ratio(*times), "x", None if quick else target, note)

    peak, peak_then = (max(report.peak_rss_bytes for report, _ in runs[name]) for name in ("now", "then"))
    anonymous = max(report.peak_anonymous_bytes for report, _ in runs["large"])
    small, many, then = f"{millions}M objects", f"{5 * millions}M objects", f"commit {first_release.COMMIT}"
    return [
        timed(f"report, {small}: wall time against {then}", 0, 0.4),
        Figure(
            f"report, {small}: peak RSS",
            peak / json.loads(runs["now"][0][0].stdout)["heap"]["objects"],
            "B/object",
            None if quick else 32,
            f"{peak / _MIB:,.0f} MiB against {peak_then / _MIB:,.0f} MiB",
        ),
        timed(f"a following why: wall time against {then}", 1, 0.1),
        timed(f"report, {many}: wall time against {small}", 0, 6, "large", "now"),
        Figure(
            f"report, {many}: peak anonymous memory",
            anonymous / _MIB,
            "MiB",
            None if quick else 2048,
            f"a following why takes {statistics.median(_wall(runs['large'], 1)):.2f} s",
        ),
    ]

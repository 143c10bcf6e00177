"""`hprof report` on the folder of a crash loop of 200 runs, against a report of its largest dump alone."""

import json
import shutil
import tempfile
from itertools import cycle
from pathlib import Path

from benchmarks.harness import PYTHON, Figure, interleave, ratio, run
from hprof.dumpfile import names

_RUNS = 200
_CAUSES = ("pending", "pending", "pending", "sessions", "pending", "pending", "pending", "retries")
# The heap is small, since reading the folder then counts the most beside the analysis of one dump.
_SERVICE = """
import os, signal, sys

PENDING, SESSIONS, RETRIES = [], [], []

def pending(n):
    PENDING.append(b"p" * (20_000 + n % 2))

def sessions(n):
    SESSIONS.append(b"s" * (20_000 + n % 2))

def retries(n):
    RETRIES.append(b"r" * (20_000 + n % 2))

if os.fork():
    os.wait()
    os._exit(0)
for n in range(2500):
    globals()[sys.argv[1]](n)
os.kill(os.getpid(), signal.SIGKILL)
"""


def _fill(top: Path) -> Path:
    """A few real deaths, whose files are copied under the names of many runs."""
    (top / "service.py").write_text(_SERVICE)
    (folder := top / "all").mkdir()
    for number, cause in enumerate(_CAUSES):
        settings = {"HPROF": "1", "HPROF_OOM_LIMIT": "60MiB", "HPROF_OUTPUT_DIR": str(number)}
        run([PYTHON, "service.py", cause], settings, top)
    for _, number in zip(range(_RUNS), cycle(range(len(_CAUSES)))):
        name = names.new_run_id()
        for path in (top / str(number)).iterdir():
            shutil.copy(path, folder / f"{name}.{path.name.partition('.')[2]}")
    return folder


def measure(quick: bool) -> list[Figure]:
    with tempfile.TemporaryDirectory() as top:
        folder = _fill(Path(top))
        largest = max(folder.glob("*.hpdump"), key=lambda path: path.stat().st_size)
        command = [PYTHON, "-m", "hprof", "report", "--json"]
        results = interleave(
            {"folder": lambda: run([*command, folder]), "dump": lambda: run([*command, largest])},
            2 if quick else 7,
        )
    deaths = sum(group["count"] for group in json.loads(results["folder"][0].stdout)["deaths"])
    if deaths != _RUNS:
        raise RuntimeError(f"the report tells of {deaths} deaths, and there were {_RUNS}")
    many, one = ([each.cpu_seconds for each in results[name]] for name in ("folder", "dump"))
    note = f"{min(many):.2f} s against {min(one):.2f} s"
    return [
        Figure(f"report, {_RUNS} runs: CPU against the largest dump", ratio(many, one), target=3, note=note)
    ]

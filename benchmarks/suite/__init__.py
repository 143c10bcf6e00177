"""What `pytest --hprof` adds to Flask's own test suite, in CPU time."""

import subprocess
from functools import partial
from pathlib import Path

from benchmarks.harness import PYTHON, Figure, installed, interleave, ratio, run

_ROOT = Path(__file__).parents[2]
_FLASK = _ROOT / ".ci/cache/flask-3.1.3"


def _cpu_seconds(*flags: str) -> float:
    variables = {"PYTHONPATH": str(_FLASK / "site-packages"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [PYTHON, "-m", "pytest", "-q", "-p", "hprof_pytest", *flags]
    return run(command, variables, _FLASK / "source").cpu_seconds


def measure(quick: bool) -> list[Figure]:
    if not installed("hprof_pytest"):
        return []
    subprocess.run(["bash", _ROOT / "contrib/hprof-pytest/tests/setup.sh"], check=True)
    _cpu_seconds("--hprof")  # compiles the modules
    contenders = {"plain": partial(_cpu_seconds), "ranked": partial(_cpu_seconds, "--hprof")}
    times = interleave(contenders, 3 if quick else 9)
    value, note = ratio(times["ranked"], times["plain"]), f"{min(times['plain']):.1f} s without"
    return [Figure("Flask's tests: CPU time with --hprof", value, target=1.5, note=note)]

"""What hprof adds to the start of Python: when it is only installed, and when it is switched on."""

import statistics
import sysconfig
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import PYTHON, Figure, interleave, ratio, run

# A whole start varies by more than the line costs, so the line is timed by itself, as `site` runs it.
_TIME_THE_HOOK = """
import site, sys, time
site.addpackage(sys.argv[1], "other.pth", set())
began = time.perf_counter()
site.addpackage(sys.argv[2], "hprof_autostart.pth", set())
print(time.perf_counter() - began)
"""


def measure(quick: bool) -> list[Figure]:
    rounds = 7 if quick else 41
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "other.pth").write_text("# In a virtual environment each .pth file is read twice.\n")
        Path(folder, "my.toml").write_text('[sampling]\ninterval = "512KiB"\n')
        hook = [PYTHON, "-S", "-c", _TIME_THE_HOOK, folder, sysconfig.get_path("purelib")]
        idle = 2 * statistics.median(float(run(hook).stdout) for _ in range(rounds))
        contenders = {
            "imports": partial(run, [PYTHON, "-c", "import pluggy, msgpack, importlib.metadata"]),
            "HPROF=1": partial(run, [PYTHON, "-c", "pass"], {"HPROF": "1"}),
            "HPROF_CONFIG": partial(run, [PYTHON, "-c", "pass"], {"HPROF_CONFIG": f"{folder}/my.toml"}),
        }
        interleave(contenders, 1)  # writes the bytecode caches
        runs = interleave(contenders, rounds)
    baseline = runs.pop("imports")
    figures = [Figure("start-up, installed but off", idle * 1000, "ms", 1.0)]
    for name, results in runs.items():
        wall = ratio([each.wall_seconds for each in results], [each.wall_seconds for each in baseline])
        cpu = ratio([each.cpu_seconds for each in results], [each.cpu_seconds for each in baseline])
        note = f"start and exit, against importing pluggy, msgpack and importlib.metadata; CPU {cpu:.2f}x"
        figures.append(Figure(f"start-up with {name}", wall, target=1.3, note=note))
    return figures

"""What hprof adds to a process's resident memory and, under an rlimit, to its address space."""

import tempfile
from pathlib import Path

from benchmarks.harness import PYTHON, Figure, run

_MIB = 1 << 20
# Keeps 100 MiB from many stacks, so that hprof's tables and threads are in use, and prints its own peaks.
_PROGRAM = """
import sys, time

def keep(depth, turn):
    if depth == 0:
        return [bytes(200) + b"x" for _ in range(100)]
    return keep(depth - 1, turn >> 1) if turn & 1 else [keep(depth - 1, turn >> 1)]

kept = [keep(12, turn) for turn in range(int(sys.argv[1]))]
time.sleep(1.5)
status = dict(line.split(":") for line in open("/proc/self/status"))
print(status["VmHWM"].split()[0], status["VmPeak"].split()[0])
"""
_WORKS = {"idle": 0, "100 MiB heap": 4000}


def _peaks(turns: int, env: dict[str, str], ulimit: str = "") -> tuple[float, float]:
    """The highest RSS and address space, in MiB."""
    limit = f"ulimit {ulimit} {4 << 20} && " if ulimit else ""
    done = run(["sh", "-c", f'{limit}exec "$@"', "sh", PYTHON, "-c", _PROGRAM, turns], env)
    if done.stderr:
        raise RuntimeError(done.stderr)
    rss, address_space = done.stdout.split()
    return int(rss) * 1024 / _MIB, int(address_space) * 1024 / _MIB


def measure(quick: bool) -> list[Figure]:
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "hprof.toml")
        config.write_text("[oom]\nenabled = true\n")
        starts = {"HPROF=1": {"HPROF": "1"}, "a watched config file": {"HPROF_CONFIG": str(config)}}
        for work, turns in list(_WORKS.items())[1 if quick else 0 :]:
            bare_rss, bare_space = _peaks(turns, {})
            for start, env in starts.items():
                rss = _peaks(turns, env)[0] - bare_rss
                figures.append(Figure(f"added RSS, {work}, {start}", rss, "MiB", 15))
                for flag in ("-v", "-d"):
                    space = _peaks(turns, env, flag)[1] - bare_space
                    figures.append(
                        Figure(f"added address space, ulimit {flag}, {work}, {start}", space, "MiB", 48)
                    )
    return figures

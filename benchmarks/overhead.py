"""What profiling costs a program, in time and in instructions, beside other profilers.

Each profiler has a process of its own that runs a short job on request. The processes take turns, many times
over, so that a ratio compares two runs a tenth of a second apart.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.harness import PYTHON, WORKLOADS, Figure, installed, interleave, ratio

JOBS = ("trees", "records", "compiler", "tasks", "threads", "arrays")
SCALE = 0.1
STACKS, TRACKING = "hprof with stack samples", "hprof tracking"
_CACHEGRIND = ("valgrind", "-q", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=counts.%p")


class Server(NamedTuple):
    process: "subprocess.Popen[str]"
    folder: Path

    def ask(self, request: str) -> list[float]:
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            raise RuntimeError(
                f"{self.process.args!r} ended:\n{(self.folder / 'errors').read_text()[-2000:]}"
            )
        return [float(word) for word in answer.split()]


@contextmanager
def serve(profiler: str, live: int, wrapper: Sequence[str] = ()) -> Iterator[Server]:
    env = {name: value for name, value in os.environ.items() if not name.lstrip("_").startswith("HPROF")}
    env |= {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
    command = [*wrapper, PYTHON, str(WORKLOADS / "serve_jobs.py"), profiler, str(live)]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        open(Path(folder, "errors"), "w") as errors,
        subprocess.Popen(
            command, cwd=folder, env=env, stdin=pipe, stdout=pipe, stderr=errors, text=True
        ) as process,
    ):
        yield Server(process, Path(folder))


class Times:
    """The wall and CPU seconds of each profiler's runs of each job, round by round."""

    def __init__(self, profilers: Sequence[str], rounds: int, processes: int = 1, live: int = 0) -> None:
        """A process is a percent or two faster or slower for life, by the luck of its addresses."""
        self._runs: dict[tuple[str, str], list[list[float]]] = {}
        for _ in range(processes):
            with ExitStack() as stack:
                servers = {name: stack.enter_context(serve(name, live)) for name in ("none", *profilers)}
                for job in JOBS:
                    for server in servers.values():
                        server.ask(f"time {job} {SCALE / 10}")
                    runners = {
                        name: partial(server.ask, f"time {job} {SCALE}") for name, server in servers.items()
                    }
                    for name, runs in interleave(runners, rounds).items():
                        self._runs.setdefault((name, job), []).extend(runs)

    def ratios(self, profiler: str, base: str = "none", cpu: bool = False) -> dict[str, float]:
        return {
            job: ratio(*([run[cpu] for run in self._runs[name, job]] for name in (profiler, base)))
            for job in JOBS
        }

    def figure(self, name: str, profiler: str, target: float | None = None, base: str = "none") -> Figure:
        cpu = geometric_mean(self.ratios(profiler, base, cpu=True).values())
        figure = summary(name, self.ratios(profiler, base), target)
        return figure._replace(note=f"{figure.note}; CPU time {cpu:.3f}")

    def of_sampling(self, name: str) -> list[Figure]:
        job, worst = max(self.ratios("hprof").items(), key=lambda item: item[1])
        return [
            self.figure(f"{name}, time", "hprof", 1.03),
            Figure(f"{name}, slowest job", worst, "x", 1.06, job),
        ]


def summary(name: str, ratios: dict[str, float], target: float | None) -> Figure:
    note = ", ".join(f"{job} {value:.3f}" for job, value in ratios.items())
    return Figure(name, geometric_mean(ratios.values()), "x", target, note)


def count_instructions(profiler: str, live: int) -> dict[str, int]:
    """A child's count includes its parent's so far, so a job is measured against idle children."""
    with serve(profiler, live, _CACHEGRIND) as server:

        def count(job: str, scale: float) -> int:
            text = (server.folder / f"counts.{server.ask(f'fork {job} {scale}')[0]:.0f}").read_text()
            return int(re.findall(r"^summary: (\d+)", text, re.MULTILINE)[0])

        counts, before = {}, count(JOBS[0], 0)
        for job in JOBS:
            whole, after = count(job, SCALE), count(job, 0)
            counts[job], before = whole - (before + after) // 2, after
        return counts


def instructions(name: str, live: int, profiler: str = "hprof") -> list[Figure]:
    if not shutil.which("valgrind"):
        print("valgrind is not installed, so instructions are not counted", file=sys.stderr)
        return []
    with ThreadPoolExecutor() as pool:
        base, profiled = pool.map(partial(count_instructions, live=live), ("none", profiler))
    return [summary(f"{name}, instructions", {job: profiled[job] / base[job] for job in JOBS}, 1.02)]


def measure(quick: bool) -> list[Figure]:
    live = 2_000_000 if quick else 20_000_000
    crowded = f"sampling with {live // 10**6}M objects live"
    light = Times(["hprof", STACKS], rounds=3, processes=3 if quick else 10)
    figures = [*light.of_sampling("sampling"), *instructions("sampling", 0)]
    figures += Times(["hprof"], rounds=3, processes=2 if quick else 10, live=live).of_sampling(crowded)
    figures += instructions(crowded, live)
    figures.append(
        light.figure("stack samples at 100 Hz, against sampling alone", STACKS, 1.02, base="hprof")
    )

    has_memray = installed("memray")
    peers = ["mprofile"] * installed("mprofile") + ["memray"] * has_memray
    heavy = Times([TRACKING, *peers], rounds=2, processes=1 if quick else 8)
    figures.append(heavy.figure("tracking with stacks, time", TRACKING, 2.0))
    figures += [heavy.figure(f"{peer}, time", peer) for peer in peers]
    slow_peers = ["memray with Python allocators"] * has_memray + ["tracemalloc"]
    slow = Times(slow_peers, rounds=1)
    return figures + [slow.figure(f"{peer}, time", peer) for peer in slow_peers]

"""Each profiler has a process of its own that runs a short job on request.

The processes take turns, many times over, so that a ratio compares two runs a tenth of a second apart.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.harness import PYTHON, WORKLOADS, Figure, environment, interleave, ratio

JOBS = ("trees", "records", "compiler", "tasks", "threads", "arrays")
SCALE = 0.1
STACKS, TRACKING, CONTROL = "hprof with stack samples", "hprof tracking", "control"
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
def serve(profiler: str, live: int, wrapper: Sequence[str] = (), python: str = PYTHON) -> Iterator[Server]:
    env = environment({"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"})
    command = [*wrapper, python, str(WORKLOADS / "serve_jobs.py"), profiler, str(live)]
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


def count_instructions(profiler: str, live: int, python: str) -> dict[str, int]:
    """A child that exits at once leaves its parent's count so far. So a job lies between two children."""
    with serve(profiler, live, _CACHEGRIND, python) as server:

        def count_after(job: str) -> int:
            server.ask(f"time {job} {SCALE}")
            text = (server.folder / f"counts.{server.ask('fork idle 0')[0]:.0f}").read_text()
            return int(re.findall(r"^summary: (\d+)", text, re.MULTILINE)[0])

        for job in JOBS:
            server.ask(f"time {job} {SCALE / 10}")
        idle, *steps = (
            after - before for before, after in pairwise(map(count_after, ("idle", "idle", *JOBS)))
        )
        return {job: step - idle for job, step in zip(JOBS, steps, strict=True)}


def instructions(name: str, live: int, target: float | None, python: str = PYTHON) -> list[Figure]:
    if not shutil.which("valgrind"):
        print("valgrind is not installed, so instructions are not counted", file=sys.stderr)
        return []
    with ThreadPoolExecutor() as pool:
        base, profiled = pool.map(partial(count_instructions, live=live, python=python), ("none", "hprof"))
    return [summary(f"{name}, instructions", {job: profiled[job] / base[job] for job in JOBS}, target)]

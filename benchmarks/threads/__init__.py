"""What sampling costs on free-threaded CPython: on one thread, and in how well two threads run side by side.

The method is that of overhead/warm.py. A second process without hprof is the control, which shows the noise.
"""

import sys
from contextlib import ExitStack
from functools import partial
from statistics import geometric_mean

from benchmarks.harness import Figure, interleave, ratio
from benchmarks.overhead.warm import SCALE, serve, summary

JOBS = ("trees", "records", "compiler", "tasks", "arrays")
CONTENDERS = {"none": "none", "control": "none", "hprof": "hprof"}
_Times = dict[tuple[str, str, int], list[float]]


def _times(processes: int, rounds: int) -> _Times:
    """The wall seconds of each contender and job, with one thread and with two that each do the whole job."""
    times: _Times = {}
    for _ in range(processes):
        with ExitStack() as stack:
            servers = {name: stack.enter_context(serve(each, 0)) for name, each in CONTENDERS.items()}
            for job, count in ((job, count) for job in JOBS for count in (1, 2)):
                request = f"threads={count} {job} {SCALE}"
                runners = {name: partial(server.ask, request) for name, server in servers.items()}
                for name, runs in interleave(runners, 1 + rounds).items():
                    times.setdefault((name, job, count), []).extend(run[0] for run in runs[1:])
    return times


def measure(quick: bool) -> list[Figure]:
    if "t" not in sys.abiflags:
        print("this Python has a GIL, so threads are not measured", file=sys.stderr)
        return []
    times = _times(processes=3 if quick else 10, rounds=3)

    def cost(name: str, count: int) -> dict[str, float]:
        return {job: ratio(times[name, job, count], times["none", job, count]) for job in JOBS}

    figures = []
    for name, target in (("hprof", 1.03), ("control", None)):
        one, two = cost(name, 1), cost(name, 2)
        figures.append(summary(f"{name}, one thread", one, target))
        figures.append(
            summary(f"{name}, two threads against one", {j: two[j] / one[j] for j in JOBS}, target)
        )
    speed_up = geometric_mean(2 * ratio(times["none", job, 1], times["none", job, 2]) for job in JOBS)
    return [*figures, Figure("two threads' speed without hprof", speed_up)]

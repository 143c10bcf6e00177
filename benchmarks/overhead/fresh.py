"""Each run of a job is a new process, in which hprof was started by `HPROF=1`, as it is in production."""

import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from benchmarks.harness import WORKLOADS, environment, ratio


class Contender(NamedTuple):
    python: str
    env: Mapping[str, str]


def _run(job: str, scale: float, contenders: Sequence[Contender], cores: list[int]) -> list[list[float]]:
    """They all begin the job at once. Returns what fresh_job.py prints for each."""
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen(
                    [python, str(WORKLOADS / "fresh_job.py"), job, str(scale)],
                    cwd=stack.enter_context(tempfile.TemporaryDirectory()),
                    env=environment({"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1", **env}),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for python, env in contenders
        ]
        for process in processes:
            assert process.stdout
            process.stdout.readline()
            if cores:  # its main thread and those that this starts, but not hprof's
                os.sched_setaffinity(process.pid, cores)
        for process in processes:
            print(file=process.stdin, flush=True)
        times = [[float(word) for word in process.communicate()[0].split()] for process in processes]
    if not all(times):
        raise RuntimeError(f"the job {job} failed")
    return times


def ratios(
    contenders: Mapping[str, Contender], jobs: Sequence[str], scale: float, rounds: int, share_a_core: bool
) -> dict[str, dict[str, float]]:
    """For each contender and job, the median of its times against the first contender's in the same round.

    Taking turns, that is wall time. But a virtual machine's speed changes by a tenth from one second to the
    next. Processes that `share_a_core` all meet the same changes, and then their CPU time counts, which
    like wall time leaves out what hprof's own threads do on another core.
    """
    names, cores = list(contenders), [max(os.sched_getaffinity(0))] * share_a_core
    times: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for turn in range(rounds):
        order = names[turn % len(names) :] + names[: turn % len(names)]
        for job in jobs:
            for together in [order] if share_a_core else [[name] for name in order]:
                runs = _run(job, scale, [contenders[name] for name in together], cores)
                for name, seconds in zip(together, runs, strict=True):
                    times[name, job].append(seconds[share_a_core])
    return {name: {job: ratio(times[name, job], times[names[0], job]) for job in jobs} for name in names[1:]}

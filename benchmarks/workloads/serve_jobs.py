"""Runs the jobs of overhead.py on request, under one profiler and beside a live heap.

Usage: python serve_jobs.py PROFILER LIVE_OBJECTS. Each line of input is `time JOB SCALE`, answered with
the wall and CPU seconds, or `fork idle 0`, answered with the pid of a child that exited at once.
`threads=COUNT JOB SCALE` is like `time`, with the whole job on each of so many new threads.
"""

import gc
import importlib.util
import os
import sys
import threading
import time

import big_heap
from overhead import JOBS

JOBS = {**JOBS, "idle": lambda scale: None}
SETTINGS = {
    "hprof": {},
    "hprof with stack samples": {"stacks.enabled": True, "stacks.interval": "10ms"},
    "hprof tracking": {"tracking.enabled": True},
}


def start(profiler):
    if profiler in SETTINGS:
        import hprof

        return hprof.start(SETTINGS[profiler])
    if profiler.startswith("memray"):
        import memray

        tracker = memray.Tracker("memray.bin", trace_python_allocators=profiler != "memray")
        tracker.__enter__()
        return tracker
    if profiler == "mprofile":
        import mprofile

        return mprofile.start(max_frames=128, sample_rate=512 * 1024)
    if profiler == "tracemalloc":
        import tracemalloc

        return tracemalloc.start(128)
    assert profiler in ("none", "control"), profiler
    return None


def fork():
    if not (pid := os.fork()):
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
    return pid


def run_in_threads(job, scale, count):
    threads = [threading.Thread(target=job, args=[scale]) for _ in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def main():
    if importlib.util.find_spec("numpy"):
        import numpy  # noqa: F401
    profiler = start(sys.argv[1])  # noqa: F841
    gc.disable()
    heap = big_heap.build(int(sys.argv[2]))  # noqa: F841
    # Collections of what is live would hide the profiler's cost in their own, and differ by what it imports.
    gc.freeze()
    gc.enable()
    for line in sys.stdin:
        how, name, scale = line.split()
        gc.collect()
        if how == "fork":
            print(fork(), flush=True)
        else:
            wall, cpu = time.perf_counter(), time.process_time()
            if how == "time":
                JOBS[name](float(scale))
            else:
                run_in_threads(JOBS[name], float(scale), int(how.removeprefix("threads=")))
            print(time.perf_counter() - wall, time.process_time() - cpu, flush=True)
    os._exit(0)


main()

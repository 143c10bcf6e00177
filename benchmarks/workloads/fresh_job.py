"""Runs one job once, as a program would that knows nothing of any profiler.

Usage: python fresh_job.py JOB SCALE. After its imports it prints a line and waits for one. Then it prints
the job's wall seconds, the CPU seconds of its own threads, and those of hprof's.
"""

import contextlib
import os
import sys
import time

import overhead
import real_programs


def seconds_of_hprof():
    total = 0
    for thread in os.scandir("/proc/self/task"):
        with (
            contextlib.suppress(OSError),
            open(f"{thread.path}/comm") as name,
            open(f"{thread.path}/schedstat") as times,
        ):
            total += int(times.read().split()[0]) * name.read().startswith("hprof")
    return total / 1e9


real_programs.prepare(sys.argv[1])
print(flush=True)
sys.stdin.readline()
aside, wall, cpu = seconds_of_hprof(), time.perf_counter(), time.process_time()
(overhead.JOBS | real_programs.JOBS)[sys.argv[1]](float(sys.argv[2]))
wall, cpu, aside = time.perf_counter() - wall, time.process_time() - cpu, seconds_of_hprof() - aside
print(wall, cpu - aside, aside, flush=True)
os._exit(0)

"""Forks children, and prints what each costs.

Usage: python fork_cost.py exit|idle COUNT [MODULE...]. With `exit`, the figures are the wall and CPU seconds
and the page faults of a fork and exit. With `idle`, they are a worker's private bytes and its PSS.
"""

import os
import resource
import sys
import time

# Longer than a child takes to get its recorder.
IDLE_SECONDS = 3


def used():
    both = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    cpu = sum(usage.ru_utime + usage.ru_stime for usage in both)
    return time.perf_counter(), cpu, sum(usage.ru_minflt for usage in both)


def fork_and_exit(count):
    before = used()
    for _ in range(count):
        if os.fork() == 0:
            os._exit(0)
        os.wait()
    return [(last - first) / count for first, last in zip(before, used(), strict=True)]


def memory_of(pid):
    with open(f"/proc/{pid}/smaps_rollup") as lines:
        sizes = {name: int(size) * 1024 for name, size, *_ in map(str.split, list(lines)[1:])}
    return sizes["Private_Clean:"] + sizes["Private_Dirty:"], sizes["Pss:"]


def idle_workers(count):
    reader, writer = os.pipe()
    workers = []
    for _ in range(count):
        if (pid := os.fork()) == 0:
            os.close(writer)
            os.read(reader, 1)
            os._exit(0)
        workers.append(pid)
    time.sleep(IDLE_SECONDS)
    figures = [sum(sizes) / count for sizes in zip(*map(memory_of, workers), strict=True)]
    os.close(writer)
    for _ in workers:
        os.wait()
    return figures


for module in sys.argv[3:]:
    __import__(module)
print(*{"exit": fork_and_exit, "idle": idle_workers}[sys.argv[1]](int(sys.argv[2])))

"""Builds big_heap.py's heap, and prints what it costs to look at it, as JSON.

Usage: python snapshot_cost.py (time | wall | memory | guppy) OBJECTS [ROUNDS]
"""

import gc
import json
import os
import resource
import sys
import time

import big_heap


def cpu_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def cpu_of(work):
    before = cpu_seconds()
    work()
    return cpu_seconds() - before


def kibibytes(path, *labels):
    with open(path) as file:
        return sum(int(line.split()[1]) for line in file if line.startswith(labels))


def measure_time(rounds):
    import hprof

    snapshot = hprof.snapshot
    figures = {"collect": [], "snapshot": []}
    for _ in range(rounds):
        figures["snapshot"].append(cpu_of(lambda: snapshot("heap.hpdump")))
        gc.collect()  # pays for the page faults that follow a fork, which would flatter the snapshot
        figures["collect"].append(cpu_of(gc.collect))
    return figures


def measure_wall():
    began = time.perf_counter()
    hprof.snapshot("heap.hpdump")
    return time.perf_counter() - began


def measure_memory(heap_bytes):
    """The growth of this process, and the most that the child has to itself, page tables included."""
    import hprof

    snapshot, ended, most = hprof.snapshot, [], 0
    before = kibibytes("/proc/self/status", "RssAnon")
    snapshot("heap.hpdump", sync=False, on_done=ended.append)
    with open(f"/proc/self/task/{os.getpid()}/children") as file:
        (child,) = file.read().split()
    while not ended:
        try:
            own = kibibytes(f"/proc/{child}/smaps_rollup", "Private_Dirty")
            most = max(most, own + kibibytes(f"/proc/{child}/status", "VmPTE"))
        except OSError:
            continue
    extra = (most + kibibytes("/proc/self/status", "RssAnon") - before) * 1024

    from hprof.dumpfile.read import read

    objects = read("heap.hpdump", graph=False).maps["end"]["objects"]
    return {"extra": extra, "heap": heap_bytes, "file": ended[0].size_bytes, "objects": objects}


def measure_guppy():
    import guppy

    heapy = guppy.hpy()
    return {"guppy": cpu_of(heapy.heap)}


if __name__ == "__main__":
    empty = kibibytes("/proc/self/status", "RssAnon")
    if sys.argv[1] == "wall":
        import hprof

        hprof.start()
    gc.disable()  # only to build it sooner
    STORE = big_heap.build(int(float(sys.argv[2])))
    gc.enable()
    gc.collect()
    if sys.argv[1] == "time":
        print(json.dumps(measure_time(int(sys.argv[3]))))
    elif sys.argv[1] == "wall":
        print(json.dumps(measure_wall()))
    elif sys.argv[1] == "memory":
        print(json.dumps(measure_memory((kibibytes("/proc/self/status", "RssAnon") - empty) * 1024)))
    else:
        print(json.dumps(measure_guppy()))

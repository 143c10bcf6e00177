"""Builds big_heap.py's heap, and prints how long a fork and a caught MemoryError hold the GIL, as JSON.

Usage: python refused_request.py OBJECTS ROUNDS
"""

import contextlib
import gc
import json
import os
import sys
import time

import big_heap

import hprof


def seconds_of(work):
    before = time.perf_counter()
    work()
    return time.perf_counter() - before


def fork():
    if os.fork() == 0:
        os._exit(0)


def ask():
    with contextlib.suppress(MemoryError):
        bytes(10**15)


if __name__ == "__main__":
    gc.disable()
    STORE = big_heap.build(int(sys.argv[1]))
    rounds, figures = int(sys.argv[2]), {"fork": [], "request": []}
    for _ in range(rounds):
        figures["fork"].append(seconds_of(fork))
        os.wait()
        with hprof.start() as profiler:
            profiler.flush()
            figures["request"].append(seconds_of(ask))
            profiler.flush()
            assert profiler.counters()["oom.dumps"]
    print(json.dumps(figures))

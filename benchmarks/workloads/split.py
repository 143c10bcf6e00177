"""Spends 70% of its time in one function and 30% in another, and prints the shares that were sampled.

Usage: python split.py SECONDS
"""

import sys
import time

import hprof


def most():
    return sum(len(str(number)) for number in range(5000))


def rest():
    return -1 in NUMBERS


NUMBERS = list(range(50_000))
spent = {most: 0.0, rest: 0.0}
with hprof.start({"stacks.enabled": True}) as profiler:
    while sum(spent.values()) < float(sys.argv[1]):
        work = most if spent[most] * 3 < spent[rest] * 7 else rest
        began = time.perf_counter()
        work()
        spent[work] += time.perf_counter() - began
    counts = [len(profiler.sampler.samples(kind="stack", function=work.__name__)) for work in spent]
print(100 * counts[0] / sum(counts))

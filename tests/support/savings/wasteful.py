"""Data in a wasteful form, and after the change that the advice asks for.

Usage: wasteful.py before|after DUMP CASE... It prints the bytes that each case took, then writes the dump.
"""

import array
import ctypes
import gc
import json
import sys
from collections import deque
from dataclasses import dataclass

import hprof

FIXED = sys.argv[1] == "after"
COUNTRIES = ("germany", "france", "netherlands", "spain")


def shared(text):
    return sys.intern(text) if FIXED else text


@dataclass(slots=True)
class Item:
    country: str


def few_values():
    return [Item(shared(COUNTRIES[n % 4].title())) for n in range(120_000)]


def many_values():
    return [shared(f"https://example.com/{n % 20_000:08}/some/long/path/é") for n in range(100_000)]


def blobs():
    seen = {}
    made = (bytes([n % 3 + 1]) * 200_000 for n in range(60))
    return [seen.setdefault(blob, blob) if FIXED else blob for blob in made]


@dataclass(slots=FIXED)
class Point:
    x: int
    y: int
    z: int


def instances():
    return [Point(1, 2, 3) for _ in range(160_000)]


@dataclass(slots=True)
class Row:
    number: int
    status: int
    weight: int


def dicts():
    return [(Row if FIXED else dict)(number=1, status=2, weight=3) for _ in range(60_000)]


def parsed_dicts():
    rows = (json.loads('{"number": 1, "status": 2, "weight": 3}') for _ in range(30_000))
    return [Row(**row) if FIXED else row for row in rows]


def floats():
    numbers = (n / 7 for n in range(250_000))
    return array.array("d", numbers) if FIXED else list(numbers)


def rows_of_ints():
    rows = (range(1000 + n, 1100 + n) for n in range(2500))
    return [array.array("q", row) if FIXED else list(row) for row in rows]


def pixels():
    values = bytes(range(250)) * 4000
    return array.array("h", iter(values)) if FIXED else list(values)


def memoryviews():
    heads = (memoryview(bytes([n + 1]) * 500_000)[:100] for n in range(16))
    return [bytes(head) if FIXED else head for head in heads]


def array_views():
    heads = (sys.modules["numpy"].ones((500, 250))[:10] for _ in range(8))
    return [head.copy() if FIXED else head for head in heads]


def unused_sets():
    return [{n} if n % 10 == 0 else None if FIXED else set() for n in range(40_000)]


def unused_deques():
    return [None if FIXED else deque() for _ in range(10_000)]


def emptied_dict():
    table = dict.fromkeys(range(200_000))
    for n in range(200, 200_000):
        del table[n]
    return dict(table) if FIXED else table


def sparse_list():
    table = {} if FIXED else [None] * 1_000_000
    for n in range(0, 1_000_000, 200):
        table[n] = True
    return table


def resident():
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    with open("/proc/self/smaps_rollup") as file:
        return next(int(line.split()[1]) << 10 for line in file if line.startswith("Anonymous:"))


def measure(cases):
    """Each case's data is kept in a global with its name in capitals."""
    ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # PR_SET_THP_DISABLE, or memory would come in steps of 2 MiB
    taken = {}
    for name in sys.argv[3:]:
        start = resident()
        cases[sys.intern(name.upper())] = cases[name]()
        taken[name] = resident() - start
    print(json.dumps(taken))
    hprof.snapshot(sys.argv[2])


if __name__ == "__main__":
    if "array_views" in sys.argv:
        import numpy  # noqa: F401
    measure(globals())

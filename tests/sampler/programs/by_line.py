"""Usage: by_line.py hprof|tracemalloc. Prints the live bytes of each line of `build`."""

import collections
import gc
import json
import sys


class Point:
    def __init__(self, x):
        self.x = x


def build(kept, n):
    scratch = (n + 0.25, [n], (n, n))  # freed first, so that free lists would blame this line for the next
    del scratch
    kept.append((n + 0.5, n))
    kept.append([n] * 3)
    kept.append({"key": n})
    kept.append(f"text {n}" * 4)
    kept.append(Point(n))
    kept.append(json.loads('{"a": [1.5, 2000, "bc"]}'))
    kept.append({n, -n, n + 1})
    kept.append(bytearray(n % 900))
    kept[-1] += b"more"


def main():
    kept, lines = [], collections.Counter()
    gc.collect()
    if sys.argv[1] == "hprof":
        import hprof

        sampler = hprof.start({"tracking.enabled": True}).sampler
    else:
        import tracemalloc

        tracemalloc.start(1)
    for n in range(1000, 11_000):
        build(kept, n)
    gc.collect()
    if sys.argv[1] == "hprof":
        found = [(s.stack[0].file, s.stack[0].line, s.live_bytes) for s in sampler.sites() if s.stack]
    else:
        statistics = tracemalloc.take_snapshot().statistics("lineno")
        found = [(s.traceback[0].filename, s.traceback[0].lineno, s.size) for s in statistics]
    for file, line, size in found:
        lines[f"{file}:{line}"] += size
    print(json.dumps(lines))


main()

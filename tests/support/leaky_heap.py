"""A handmade heap with a main module, and a quick way to pile things up in it."""

from handmade import START_NS, HandmadeHeap
from hprof.dumpfile.schema import EdgeKind as Edge

KIB, MIB, SECOND = 1 << 10, 1 << 20, 10**9


class Heap(HandmadeHeap):
    def __init__(self, **process):
        super().__init__(**{"rss_bytes": 400 * MIB, "library_paths": ["/lib"]} | process)
        self.main = self.module("__main__")

    def module(self, name):
        module = self.root(self.add("module", name=name), name)
        return self.edge(module, self.add("dict"), Edge.INTERNAL, "__dict__")

    def var(self, name, type, module=None, **columns):
        return self.edge(module or self.main, self.add(type, **columns), Edge.GLOBAL, name)

    def fill(self, holder, count, size, function="make", seconds=(0, 50), kind=Edge.ITEM, callers=()):
        """Give `holder` sampled items, allocated evenly between two times."""
        stack = self.stack((function, "/srv/app.py", len(function)), *callers)
        items = [self.edge(holder, self.add("bytes", size), kind, 0) for _ in range(count)]
        for n, item in enumerate(items):
            at = seconds[0] + (seconds[1] - seconds[0]) * n / count
            self.sample(stack, size, item, time_ns=START_NS + int(at * SECOND))
        self.site(stack, count * size, live_count=count)
        return items

"""A handmade dump with something for every section of the HTML report."""

from handmade import START_NS, HandmadeHeap
from hprof.dumpfile.schema import EdgeKind

MIB = 1 << 20


def showcase(entries=40, name="Profile", **process):
    """`entries` objects of a MiB each in app.CACHE. `name` is used wherever the program chooses a name."""
    facts = {"library_paths": ["/lib"], "labels": {name: name}, "rss_bytes": (entries + 24) * MIB}
    heap = HandmadeHeap(**facts | {"limit_bytes": 100 * MIB, "limit_kind": "cgroup"} | process)
    main = ("<module>", "/srv/app.py", 90)
    loading = heap.stack(("decode", "/lib/json/decoder.py", 9), (f"load_{name}", f"/srv/{name}.py", 41), main)
    heap.site(loading, entries * MIB)
    heap.site(heap.stack(("parse_settings", "/srv/app.py", 12), main), 10 * MIB, peak_bytes=30 * MIB)
    heap.site(heap.stack(("churn", "/srv/app.py", 70), main), 0, allocated_bytes=950 * MIB)
    module = heap.root(heap.add("module", name="app"), "app")
    cache = heap.edge(module, heap.add("dict", 4096, length=entries), EdgeKind.GLOBAL, "CACHE")
    for number in range(entries):
        entry = heap.edge(cache, heap.add(name, MIB, module="app"), EdgeKind.VALUE)
        heap.sample(loading, MIB, owner=entry, time_ns=START_NS + number * 10**9)
    heap.edge(module, heap.add("bytes", 10 * MIB), EdgeKind.GLOBAL, f"SETTINGS_{name}")
    heap.row("threads", thread_id=412, name=name, stack=loading)
    for second in range(60):
        used = (24 + entries * second // 60) * MIB
        sizes = {
            "rss_bytes": used,
            "used_bytes": used,
            "live_bytes": used - 14 * MIB,
            "limit_bytes": 100 * MIB,
        }
        heap.row("timeline", time_ns=START_NS + second * 10**9, **sizes)
        heap.row("collections", time_ns=START_NS + second * 10**9, generation=second % 3, duration_ns=10**6)
    return heap

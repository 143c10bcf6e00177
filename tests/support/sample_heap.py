"""A small handmade dump that has something in every table."""

from handmade import START_NS, HandmadeHeap
from hprof.dumpfile.schema import EdgeKind, ObjectFlag, RootKind

SECOND = 10**9
MAIN = ("<module>", "/srv/app.py", 90)
LOAD = ("Cache.load", "/srv/app.py", 41)
PARSE = ("parse", "/srv/lib/parser.py", 7)
INFLATE = ("inflate", "/usr/lib/libz.so.1", 0, True)


def sample_heap(**process):
    """A module's cache keeps four profiles; C keeps a buffer, and a cycle is garbage.

    The nth profile and its text were allocated n seconds in, by thread 412 if n is odd, else by 413.
    """
    heap = HandmadeHeap(**process)
    heap.maps["sampling"] = {
        "interval": 4096,
        "stack_depth": 128,
        "native": True,
        "tracking": True,
        "stack_interval_ns": SECOND // 100,
    }
    heap.maps["counters"] = {"samples_taken": 9}
    heap.maps["spaces"] = {
        "rss_bytes": 64 << 20,
        "measured": [
            {"path": "python/pymalloc", "resident_bytes": 40 << 20, "used_bytes": 30 << 20, "objects": 9},
            {"path": "malloc/main heap", "resident_bytes": 20 << 20, "fragmentation_bytes": 1 << 20},
        ],
        "provided": [{"path": "pool", "attributes": {"hits": {"value": 0.5, "unit": "ratio"}}}],
    }
    load, parse, inflate = heap.stack(LOAD, MAIN), heap.stack(PARSE, LOAD, MAIN), heap.stack(INFLATE, MAIN)
    module = heap.root(heap.add("module", 72, name="app"), "app")
    names = heap.edge(module, heap.add("dict", 400, length=1), EdgeKind.INTERNAL, "__dict__")
    cache = heap.edge(names, heap.add("list", 88, length=4), EdgeKind.GLOBAL, "CACHE")
    kind = heap.edge(names, heap.add("type", 1600, name="Profile"), EdgeKind.GLOBAL, "Profile")
    for number in range(1, 5):
        profile = heap.edge(cache, heap.add("Profile", 48, module="app"), EdgeKind.ITEM, number - 1)
        text = heap.edge(profile, heap.add("str", 1_000_000, flags=0), EdgeKind.ATTRIBUTE, "text")
        heap.edge(profile, kind, EdgeKind.TYPE)
        when = {"time_ns": START_NS + number * SECOND, "thread_id": 413 - number % 2}
        heap.sample(load, 48, profile, address=profile - 16, **when)
        heap.sample(parse, 1_000_000, text, address=text, **when)
        heap.row("slices", time_ns=START_NS + number * SECOND, last_id=2 * number)
        sizes = dict.fromkeys(("rss_bytes", "used_bytes"), (60 + number) << 20)
        heap.row("timeline", time_ns=START_NS + number * SECOND, live_bytes=number * 1_000_048, **sizes)
    thread = heap.add("(thread)", 0, module="", name="MainThread", flags=ObjectFlag.SYNTHETIC)
    heap.edge(heap.root(thread, "MainThread", RootKind.THREAD), text, EdgeKind.WEAK)
    heap.edge(heap.add("bytearray", 5000, refcount=1), kind, EdgeKind.TYPE)
    first, second = heap.add("Node", 56, module="app"), heap.add("Node", 56, module="app")
    heap.edge(heap.edge(first, second, name="next"), first, name="next")
    heap.edge(second, profile, name="profile")

    heap.sample(inflate, 300_000, kind=1, state=1, time_ns=START_NS + 5 * SECOND)
    for number, stack in enumerate([load] * 3 + [inflate] * 7):
        heap.sample(stack, kind=2, id=0, address=0, time_ns=START_NS + 6 * SECOND + number)
    heap.site(load, 192, live_count=4, allocated_count=10, allocated_bytes=480)
    heap.site(parse, 4_000_000, live_count=4, allocated_count=6, allocated_bytes=6_000_000)
    heap.site(inflate, 300_000, native=1)
    heap.row("threads", thread_id=412, name="MainThread", stack=load)
    heap.row("collections", time_ns=START_NS + SECOND, generation=2, collected=5, duration_ns=3_000_000)
    return heap

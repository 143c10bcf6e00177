"""A suspect's bound: the most entries that its holders take."""

import pytest

import hprof
import running

PROGRAM = """
    import asyncio, collections, functools, queue, hprof

    def blob(size=1300):
        return bytes(size)

    class Link:
        pass

    class Base:
        def __init__(self, most):
            self.__most, self.data, self.weight = most, {}, 0

    class Cache(Base):
        def __init__(self, most):
            super().__init__(most)
            self.history = []

    class Recent(dict):
        capacity = 5000

    class Chain:
        __slots__ = ("first", "most", "used")

    class Sensor:
        def __init__(self, most):
            self.readings = collections.deque((blob() for _ in range(300)), most)

    class Layouts:
        @hprof.hookimpl
        def hprof_type_layouts(self):
            yield hprof.TypeLayout("__main__.Base", bound="_Base__most", length="data")
            yield hprof.TypeLayout("__main__.Recent", bound="capacity")
            yield hprof.TypeLayout("__main__.Chain", bound="most", length="used")
            yield hprof.TypeLayout("other.Sensor", bound="readings")
            header = object.__basicsize__
            ob_size, allocated = hprof.TypeLayout.Field(header), hprof.TypeLayout.Field(header + 16)
            is_marked = hprof.TypeLayout.Field(header, equals=3001)
            yield hprof.TypeLayout("list", bound=allocated, length=ob_size, when=[is_marked])

    @functools.lru_cache(3000)
    def by_result(number):
        return blob()

    @functools.lru_cache(4000)
    def by_key(key):
        return None

    @functools.cache
    def endless(number):
        return blob()

    @functools.lru_cache(1)
    def registry():
        return []

    profiler = hprof.start()
    profiler.add_plugin(Layouts())

    CACHE, RECENT, CHAIN = Cache(2500), Recent(), Chain()
    CHAIN.first, CHAIN.most, CHAIN.used = None, 3500, 3000
    for number in range(3000):
        by_result(number)
        by_key(b"%1300d" % number)
        endless(number)
        registry().append(blob())
        CACHE.data[number % 2000] = blob(2000)
        CACHE.history.append(blob())
        RECENT[number] = blob()
        link = Link()
        link.next, link.value = CHAIN.first, blob()
        CHAIN.first = link
    del link
    hprof.snapshot("caches.hpdump")
    for cached in (by_result, by_key, endless, registry):
        cached.cache_clear()
    del CACHE, RECENT, CHAIN, cached

    RING, OPEN, FIXED = collections.deque(maxlen=3000), collections.deque(), [None] * 3001
    JOBS, ANY_JOBS, TASKS = queue.Queue(8000), queue.Queue(), asyncio.Queue(9000)
    for number in range(3000):
        for add in (RING.append, OPEN.append, JOBS.put, ANY_JOBS.put, TASKS.put_nowait):
            add(blob())
        FIXED[number] = blob()
    del add
    SENSORS = [Sensor(400) for _ in range(10)]
    MIXED = tuple(Sensor(400 if number else None) for number in range(10))
    hprof.snapshot("queues.hpdump")
    profiler.stop()
"""


@pytest.fixture(scope="module")
def suspects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bounds")
    running.python(folder, PROGRAM, env={"HPROF_SAMPLING_ENABLED": "false"})
    reports = [hprof.load(folder / name).report() for name in ("caches.hpdump", "queues.hpdump")]
    return {" ".join(each["path"]): each for report in reports for each in report["suspects"]}


@pytest.mark.parametrize(
    ("name", "length", "bound"),
    [
        ("by_result", 3000, 3000),
        ("by_key", 3000, 4000),
        ("RING", 3000, 3000),
        ("JOBS", 3000, 8000),
        ("TASKS", 3000, 9000),
        ("CACHE (Cache) .data", 2000, 2500),
        ("RECENT", 3000, 5000),
        ("CHAIN", 3000, 3500),
        ("SENSORS", 3000, 4000),
        ("FIXED", 3001, 3001),
    ],
)
def test_a_bounded_holder_has_its_bound_and_its_length(suspects, name, length, bound):
    [suspect] = [each for path, each in suspects.items() if f" {name} " in path]
    assert (suspect["length"], suspect["bound"]) == (length, bound)


@pytest.mark.parametrize("name", ["endless", "registry", "OPEN", "ANY_JOBS", ".history", "MIXED"])
def test_what_can_grow_without_end_has_no_bound(suspects, name):
    [suspect] = [each for path, each in suspects.items() if f" {name} " in path]
    assert suspect["bound"] is None


def test_a_cache_has_no_bound_to_show_if_its_entries_also_pile_up_elsewhere(tmp_path):
    source = """
        import collections, hprof
        RECENT, SEEN = collections.deque(maxlen=4000), []
        with hprof.start():
            for number in range(7000):
                (SEEN if number % 7 < 3 else RECENT).append(bytes(2000))
            hprof.snapshot("heap.hpdump")
    """
    running.python(tmp_path, source, env={"HPROF_SAMPLING_INTERVAL": "32KiB"})
    suspects = hprof.load(tmp_path / "heap.hpdump").report()["suspects"]
    [leak] = [each for each in suspects if "SEEN" in str([each["path"], each["other_paths"]])]
    assert leak["bound"] is None

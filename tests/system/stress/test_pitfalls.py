"""Ways in which other memory tools have hurt their users."""

import hprof
from running import python


def test_no_collection_starts_inside_an_allocation(tmp_path):
    """A finalizer that ran in the middle of a realloc could free the block that is being resized."""
    source = """
        import gc, sys, hprof
        def collections():
            gc.collect()
            before = gc.get_stats()[0]["collections"]
            grown = bytearray()
            for _ in range(5000):
                grown += b"x" * 100
            return gc.get_stats()[0]["collections"] - before
        gc.set_threshold(1)
        collections()
        bare = collections()
        profiler = hprof.start({"sampling.interval": 1})
        sys.setswitchinterval(100)
        taken = profiler.counters()["samples.taken"]
        assert collections() <= bare + 2
        assert profiler.counters()["samples.taken"] > taken + 30
    """
    assert python(tmp_path, source).stderr == ""


def test_containers_that_are_half_built_are_walked_and_left_as_they_were(tmp_path):
    source = """
        import hprof
        class Item: pass
        def items(name):
            for number in range(40):
                if number == 13:
                    hprof.snapshot(f"{name}.hpdump")
                yield Item()
        assert len(tuple(items("tuple"))) == 40  # resizes its tuple, which must have no other holder
        assert len(list(items("list"))) == 40
        def key(item, dumps=items("sorting")):  # the list is empty while it is sorted
            next(dumps)
            return id(item)
        sorting = [Item() for _ in range(20)]
        sorting.sort(key=key)
        assert len(sorting) == 20
    """
    python(tmp_path, source)
    for name in ("tuple", "list"):
        dump = hprof.load(tmp_path / f"{name}.hpdump")
        assert len(dump.find("Item")) == 13
        assert not dump.report()["counters"].get("walk.crashed_objects")
    assert len(hprof.load(tmp_path / "sorting.hpdump").find("Item")) == 20


def test_an_idle_program_does_not_grow_between_snapshots(tmp_path):
    source = """
        import time, hprof
        profiler = hprof.start({"sampling.interval": 64, "stacks.enabled": True})
        for name in ["old"] * 3 + ["new"] * 20:
            hprof.snapshot(name + ".hpdump")
            time.sleep(0.02)
    """
    python(tmp_path, source)
    old, new = (hprof.load(tmp_path / f"{name}.hpdump") for name in ("old", "new"))
    before, after = old.report(), new.report()
    assert abs(after["heap"]["objects"] - before["heap"]["objects"]) < 20
    assert sum(site.live_bytes for site in new.sites()) < 4096
    assert after["suspects"] == []


def test_a_pool_that_is_only_reserved_does_not_hide_the_leak(tmp_path):
    source = """
        import ctypes, mmap, hprof
        hprof.start()
        libc = ctypes.CDLL(None)
        libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
        libc.mmap(None, 1 << 30, mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
        LEAK = [b"x" * (10_000 + n % 2) for n in range(5000)]
        hprof.snapshot("heap.hpdump")
    """
    python(tmp_path, source)
    report = hprof.load(tmp_path / "heap.hpdump").report()
    assert "LEAK" in " ".join(report["suspects"][0]["path"]), report["suspects"][0]
    assert sum(suspect["retained_bytes"] for suspect in report["suspects"]) < report["process"]["rss_bytes"]

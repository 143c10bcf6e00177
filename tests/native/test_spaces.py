"""Memory of a known size and kind shows up in its own space, and the tree adds up to the RSS."""

import ctypes.util
import sys
import textwrap

import pytest

import hprof
from builds import FREE_THREADED, PYTHONS_ALLOCATOR, needs_objects_in_malloc, with_gil_only
from handmade import HandmadeHeap
from hprof.analysis.rss import spaces
from hprof.report import sentences

MIB = 1 << 20
SMALL_OBJECTS = f"python/interpreter 0/{PYTHONS_ALLOCATOR}"


def assert_adds_up(node):
    assert node["resident_bytes"] >= 0
    if node["children"]:
        assert sum(child["resident_bytes"] for child in node["children"]) == node["resident_bytes"], node[
            "name"
        ]
    for child in node["children"]:
        assert_adds_up(child)


def by_path(root):
    assert_adds_up(root)
    return dict(spaces.flatten(root))


def mib(node, key="resident_bytes"):
    return node[key] / MIB


def about(mebibytes, within=2):
    return pytest.approx(mebibytes, abs=within)


@pytest.fixture
def dumps(check, tmp_path):
    """Runs a program that calls dump(), and gives those dumps."""

    def run(source, without_spaces=(), **options):
        helper = """
            dumped = []
            def dump():
                dumped.append(hprof.snapshot(f"{len(dumped)}.hpdump"))
                print(int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE"))
        """
        printed = check(textwrap.dedent(helper) + textwrap.dedent(source), **options).split()
        loaded = [hprof.load(tmp_path / f"{number}.hpdump") for number in range(len(printed))]
        for number, (dump, rss) in enumerate(zip(loaded, printed, strict=True)):
            assert number in without_spaces or mib(dump.spaces()) == about(int(rss) / MIB, 3)
        return loaded

    return run


def test_each_kind_of_memory_has_its_place(dumps):
    before, after = dumps("""
        import mmap
        profiler, library = start(sampling_interval="512KiB"), Library(LIBRARY)
        dump()
        small = [bytes(200) for _ in range(50_000)]
        blocks = (pointer * 2000)()
        library.many(blocks, 1000, 8 << 10)
        done, finish = threading.Event(), threading.Event()

        def work():
            library.many(blocks, 1500, 8 << 10)
            library.by_alloca(1, 6 * MIB)
            done.set(), finish.wait()

        threading.Thread(target=work, daemon=True).start(), done.wait()
        ctypes.memset(library.by_malloc(100 * MIB), 1, 14 * MIB)
        ctypes.memset(library.by_mmap(100 * MIB), 1, 16 * MIB)
        only_read = bytes(0 if "t" in sys.abiflags else 50 * MIB)  # which would write to it
        only_read.count(1)
        shared = mmap.mmap(-1, 18 * MIB)
        for _ in range(18 * 16):
            shared.write(bytes(MIB // 16))
        with open("secret-name", "w+b") as file:
            file.writelines([bytes(MIB // 16)] * 160), file.flush()
            mapped = mmap.mmap(file.fileno(), 0)
        mapped.find(b"x")
        dump()
    """)
    old, new = by_path(before.spaces()), by_path(after.spaces())
    expected = {
        SMALL_OBJECTS: 11.5,
        "malloc/main heap": 8,
        "malloc/thread heaps": 12,
        "malloc/large blocks": 14,
        "thread_stacks/other threads": 6,
        "mmap/private": 16,
        "mmap/shared": 18,
        "files/data": 10,
        "other_spaces": 0,
    }
    grown = {path: mib(new[path]) - (mib(old[path]) if path in old else 0) for path in expected}
    assert grown == {path: about(size, 3) for path, size in expected.items()}
    assert mib(new["mmap/private"], "size_bytes") == about(100)
    assert new[SMALL_OBJECTS]["objects"] > 50_000
    assert new["files/code/liballocate.so"]["resident_bytes"] > 0 and 0 < mib(new["hprof"]) < 8
    assert mib(new["other_spaces"]) < 1 and "secret-name" not in str(new)

    report = after.report()
    assert sum(report["breakdown"].values()) == report["spaces"]["resident_bytes"]
    assert report["breakdown"]["native"] / MIB == about(8 + 12 + 14 + 16, 12)


def test_a_dump_that_the_program_does_not_wait_for_says_the_same(dumps, tmp_path):
    _, waited = dumps("""
        profiler, done = start(sampling_interval="512KiB"), threading.Event()
        kept = [bytes(size) for size in (200, 2000) for _ in range(10_000)]
        dump()
        hprof.snapshot("later.hpdump", sync=False, on_done=lambda event: done.set())
        done.wait()
        dump()
    """)
    expected, found = by_path(waited.spaces()), by_path(hprof.load(tmp_path / "later.hpdump").spaces())
    for path in ("python", "malloc", "files", "thread_stacks", "other_spaces"):
        assert mib(found[path]) == about(mib(expected[path])), path


def test_the_rounding_of_small_objects_is_not_called_native(dumps):
    [dump] = dumps(
        "profiler = start(sampling_interval='512KiB')\nkept = [bytes(16) for _ in range(400_000)]\ndump()"
    )
    assert dump.report()["breakdown"]["native"] < 3 * MIB  # the rounding alone is 5.7 MiB


def test_fragmentation_is_named(dumps):
    [dump] = dumps("""
        library, blocks = Library(LIBRARY), (pointer * 20_000)()
        small = [bytes(400) for _ in range(100_000)]
        library.many(blocks, len(blocks), 2000)
        library.release_many(blocks, len(blocks), 10)
        small = small[::20]
        dump()
    """)
    found = by_path(dump.spaces())
    assert mib(found["malloc/main heap"]["attributes"]["fragmentation"], "value") == about(34.5)
    in_python = about(48.5 if FREE_THREADED else 41.5)  # whose blocks are of 512 bytes, or of 448
    assert mib(found["python"]["attributes"]["fragmentation"], "value") == in_python
    free = {each["type"]: each for each in dump.report()["suspects"] if each["kind"] == "free"}
    assert mib(free["glibc's malloc"], "retained_bytes") == about(34.5)
    assert mib(free["Python's mimalloc" if FREE_THREADED else "pymalloc"], "retained_bytes") == in_python


@with_gil_only("the collector has no generations")
def test_generations_are_counted(dumps):
    _, dump = dumps("""
        import gc
        dump()
        frozen = [[] for _ in range(30_000)]
        gc.collect(), gc.freeze(), gc.disable()
        old = [[] for _ in range(200_000)]
        gc.collect()
        young = [[] for _ in range(10_000)]
        dump()
    """)
    counts = {
        node["name"]: node["objects"]
        for node in by_path(dump.spaces())["python/interpreter 0/gc"]["children"]
    }
    assert counts["frozen"] > 30_000 and 10_000 <= counts["generation 0"] < 20_000
    assert counts["generation 1"] + counts["generation 2"] == pytest.approx(200_000, abs=100)


@pytest.mark.skipif(sys.version_info < (3, 13), reason="needs an interpreter with an allocator of its own")
def test_each_interpreter_has_its_own_spaces(dumps):
    [dump] = dumps("""
        import _interpreters
        other = _interpreters.create()
        _interpreters.exec(other, "kept = [bytes(200) for _ in range(100_000)]")
        dump()
        _interpreters.destroy(other)
    """)
    found = by_path(dump.spaces())
    assert mib(found[f"python/interpreter 1/{PYTHONS_ALLOCATOR}"]) == about(28 if FREE_THREADED else 24)
    assert mib(found["python/interpreter 0"]) < (14 if FREE_THREADED else 10)


@needs_objects_in_malloc
def test_under_a_preloaded_jemalloc(dumps):
    jemalloc = ctypes.util.find_library("jemalloc") or pytest.skip("jemalloc is not installed")
    [dump] = dumps(
        "kept = [bytearray(b'x' * 10_000) for _ in range(4000)]\ndump()",
        env={"LD_PRELOAD": jemalloc},
    )
    found = by_path(dump.spaces())
    assert mib(found["malloc/preloaded allocator"]) > 38 and mib(found["other_spaces"]) < 1


def test_providers_come_and_go(dumps):
    with_provider, without, disabled = dumps(
        """
        class Pool:
            @hprof.hookimpl
            def hprof_memory_dump(self, dump):
                dump.add("pool/host", size=40 * MIB, used=MIB, available=39 * MIB)
                dump.add("pool/host", resident=20 * MIB, objects=7)
                attributes = {"hits": (0.5, "ratio"), "why": (dump.reason, "")}
                dump.add("pool/device", size=900 * MIB, attributes=attributes)

        profiler = start(sampling_interval="512KiB")
        ctypes.memset(Library(LIBRARY).by_mmap(40 * MIB), 1, 20 * MIB)
        profiler.add_plugin(Pool)
        dump()
        profiler.remove_plugin("Pool")
        dump()
        profiler.configure({"spaces.enabled": False})
        dump()
    """,
        without_spaces=[2],
    )
    found = by_path(with_provider.spaces())
    figures = ("size_bytes", "used_bytes", "available_bytes", "resident_bytes", "objects")
    assert [found["pool/host"][key] for key in figures] == [40 * MIB, MIB, 39 * MIB, 20 * MIB, 7]
    assert (mib(found["pool"]), mib(found["pool"], "size_bytes"), mib(found["mmap"])) == (20, 940, about(0))
    assert found["pool/device"]["attributes"] == {
        "hits": {"value": 0.5, "unit": "ratio"},
        "why": {"value": "manual", "unit": ""},
    }
    assert "pool" not in by_path(without.spaces()) and disabled.spaces() == {}


def test_an_out_of_memory_dump_has_the_providers_last_figures(check, tmp_path):
    check("""
        class Pool:
            @hprof.hookimpl
            def hprof_memory_dump(self, dump):
                dump.add("pool", objects=7)

        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        profiler = start(oom_enabled=True)
        profiler.add_plugin(Pool), profiler.flush()
        try:
            bytearray(1 << 60)
        except MemoryError:
            pass
    """)
    dump = hprof.load(tmp_path / "hprof-dumps")
    assert dump.report()["reason"] == "memory_error"
    assert by_path(dump.spaces())["pool"]["objects"] == 7


@pytest.mark.parametrize(
    ("path", "figures", "complaint"),
    [
        ("", {}, "path"),
        ("a//b", {}, "path"),
        (3, {}, "path"),
        ("other_spaces/mine", {}, "other_spaces"),
        ("a", {"size": -1}, "size"),
        ("a", {"resident": 1.5}, "resident"),
        ("a", {"attributes": {"hits": 3}}, "hits"),
        ("a", {"attributes": {"hits": (float("nan"), "")}}, "hits"),
    ],
)
def test_a_bad_space_is_refused(path, figures, complaint):
    dump = hprof.MemoryDump()
    with pytest.raises(hprof.Error, match=complaint):
        dump.add(path, **figures)
    assert dump._spaces == {}


def handmade(measured, provided):
    heap = HandmadeHeap()
    rows = lambda sizes: [{"path": path, "resident_bytes": size} for path, size in sizes.items()]  # noqa: E731
    heap.maps["spaces"] = {"rss_bytes": 100, "measured": rows(measured), "provided": rows(provided)}
    return heap.contents()


@pytest.mark.parametrize(
    ("provided", "expected"),
    [
        ({}, {"other_spaces": 10}),
        ({"mine": 8}, {"mine": 8, "other_spaces": 2, "malloc": 60}),
        ({"mine": 30}, {"mine": 30, "other_spaces": 10, "malloc/a": 20, "malloc/b": 10}),
        ({"malloc/mine": 30}, {"malloc": 60, "malloc/mine": 30, "malloc/a": 20}),
        ({"mine": 9, "mine/part": 4}, {"mine/unspecified": 5}),
        ({"mine": 1000}, {"mine": 100, "malloc": 0}),
    ],
)
def test_what_a_provider_claims_is_counted_once(provided, expected):
    root = spaces.tree(handmade({"malloc/a": 40, "malloc/b": 20, "files": 30}, provided))
    found = by_path(root)
    assert root["resident_bytes"] == 100
    assert {path: found[path]["resident_bytes"] for path in expected} == expected


def test_the_summary_line_adds_up():
    parts = {"objects": 255.6, "native": 18.6, "free": 9.4, "files": 12.2, "other": 4.2}
    line = sentences.where_it_is({name: int(size * MIB) for name, size in parts.items()})
    assert line == "Where the 300 MiB is: objects 256 · native 19 · free in allocators 9 · files 12 · other 4"


@pytest.mark.parametrize(("rss", "expected"), [(50, [30, 10]), (400, [360, 30]), (2000, [1024, 30])])
def test_without_samples_a_vast_block_counts_only_as_far_as_rss_allows(tmp_path, rss, expected):
    heap = HandmadeHeap(rss_bytes=rss * MIB)
    heap.row("timeline", time_ns=1, rss_bytes=10 * MIB)
    heap.row("timeline", time_ns=2, rss_bytes=rss * MIB, live_bytes=1054 * MIB)
    heap.site(heap.stack(("multiply", "app.py", 1)), 1024 * MIB, native=1, live_count=32)
    heap.site(heap.stack(("hoard", "app.py", 2)), 30 * MIB, live_count=100_000)
    suspects = hprof.load(heap.write(tmp_path / "app.hpdump")).report()["suspects"]
    assert [suspect["retained_bytes"] / MIB for suspect in suspects] == expected[: len(suspects)] != []

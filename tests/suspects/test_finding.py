"""Each shape of leak, on a heap made by hand."""

import pytest

import hprof
from handmade import START_NS
from hprof.dumpfile.schema import EdgeKind as Edge
from hprof.dumpfile.schema import ObjectFlag, RootKind
from leaky_heap import KIB, MIB, SECOND, Heap


@pytest.fixture
def suspects(tmp_path):
    return lambda heap: hprof.load(heap.write(tmp_path / "heap.hpdump")).report()["suspects"]


def test_the_container_is_named_and_not_the_objects_above_it(suspects):
    heap = Heap()
    entries = heap.edge(heap.var("CACHE", "Cache"), heap.add("dict", length=100), name="_entries")
    heap.fill(entries, 100, MIB, kind=Edge.VALUE)
    (found,) = suspects(heap)
    assert found["path"] == ["module app", "CACHE (Cache)", "._entries (dict)", "[…] (100 bytes)"]
    assert found["summary"] == "100 MiB, 25% of the process, is kept alive by one dict with 100 entries"
    assert (found["id"], found["holder_step"], found["retained_bytes"]) == (entries, 2, 100 * MIB + 16)
    assert found["sites"][0]["live_bytes"] == 100 * MIB


def test_a_context_with_many_variables_is_named_and_not_their_long_values(suspects):
    heap = Heap()
    tree = heap.edge(heap.var("CONTEXT", "Context"), heap.add("hamt"), Edge.SLOT, "variables")
    root = heap.edge(tree, heap.add("hamt_array_node"), Edge.INTERNAL)
    for _ in range(20):
        node = heap.edge(root, heap.add("hamt_bitmap_node"), Edge.INTERNAL)
        for _ in range(5):
            heap.fill(heap.edge(node, heap.add("list", length=200), Edge.SLOT, "current"), 200, 5 * KIB)
    (found,) = suspects(heap)
    assert found["id"] == tree


def test_two_accumulations_under_one_small_dict_are_two_suspects(suspects):
    heap = Heap()
    state = heap.var("STATE", "dict")
    heap.fill(heap.edge(state, heap.add("list"), Edge.VALUE), 60, MIB, "one")
    heap.fill(heap.edge(state, heap.add("list"), Edge.VALUE), 30, MIB, "another")
    assert [found["retained_bytes"] // MIB for found in suspects(heap)] == [60, 30]


def test_one_giant_among_many_of_its_kind_is_singled_out(suspects):
    heap = Heap()
    sessions = heap.var("SESSIONS", "dict")
    for n in range(200):
        session = heap.edge(sessions, heap.add("Session"), Edge.VALUE)
        count = 2000 if n == 77 else 3
        heap.fill(
            heap.edge(session, heap.add("list", length=count), name="history"),
            count,
            32 * KIB * (n == 77) + 9,
        )
    (found,) = suspects(heap)
    assert found["path"][1:] == ["SESSIONS (dict)", "[…] (Session)", ".history (list)", "[…] (2,000 bytes)"]
    assert found["summary"].endswith("one list with 2,000 entries")


def test_what_two_owners_hold_is_one_suspect_with_both_paths(suspects):
    heap = Heap()
    index = heap.var("BY_ID", "dict", heap.module("library"))
    for item in heap.fill(heap.var("ALL", "list"), 100, MIB):
        heap.edge(index, item, Edge.VALUE)
    (found,) = suspects(heap)
    assert found["path"][:2] == ["module app", "ALL (list)"]
    assert found["other_paths"] == [["module library", "BY_ID (dict)", "[…] (bytes)"]]


def test_weak_references_retain_nothing(suspects):
    heap = Heap()
    registry = heap.var("WEAK", "set")
    owner = heap.edge(heap.var("deep", "Thing", heap.module("library")), heap.add("list"), name="items")
    for item in heap.fill(owner, 100, MIB):
        heap.edge(registry, item, Edge.WEAK)
    (found,) = suspects(heap)
    assert (found["path"][2], found["other_paths"]) == (".items (list)", [])


def test_the_users_name_is_preferred_to_a_librarys_shorter_path(suspects):
    heap = Heap()
    registry = heap.var("_registry", "list", heap.module("library"))
    heap.edge(heap.var("client", "Client"), registry, name="history")
    heap.fill(registry, 100, MIB)
    assert suspects(heap)[0]["path"][:3] == ["module app", "client (Client)", ".history (list)"]


def test_a_path_does_not_wander_through_an_imported_module(suspects):
    heap = Heap()
    library = heap.module("library")
    heap.edge(heap.var("helper", "function"), library, Edge.SLOT, "__globals__")
    heap.fill(heap.var("_cache", "list", library), 100, MIB)
    assert suspects(heap)[0]["path"][:2] == ["module library", "_cache (list)"]


def test_small_owners_in_many_places_add_up(suspects):
    heap = Heap()
    for n in range(50):
        widget = heap.var(f"widget{n}", f"Widget{n}", heap.module(f"views{n}"))
        heap.fill(heap.edge(widget, heap.add("list", length=8), name="undo"), 8, 128 * KIB)
    (found,) = suspects(heap)
    assert (found["count"], found["length"], found["retained_bytes"] // MIB) == (50, 400, 50)
    assert found["path"][found["holder_step"]] == ".undo (50 list)"


@pytest.mark.parametrize("both_ways", [False, True])
def test_a_long_chain_is_folded(suspects, both_ways):
    heap = Heap()
    chain = heap.var("LOG", "Log")
    link = heap.edge(chain, heap.add("Link", 16 * KIB), name="head")
    for _ in range(2999):
        previous, link = link, heap.edge(link, heap.add("Link", 16 * KIB), name="next")
        if both_ways:
            heap.edge(link, previous, name="previous")
    if both_ways:
        heap.edge(chain, link, name="tail")
    (found,) = suspects(heap)
    assert found["retained_bytes"] >= 2990 * 16 * KIB
    assert len(found["path"]) <= 5
    assert "Link, linked" in " ".join(found["path"])


def test_a_cycle_is_garbage_unless_the_collector_misses_an_edge(suspects):
    heap = Heap()
    for hidden, name, count in ((0, "Page", 20), (Edge.UNSEEN, "Model", 40)):
        for _ in range(count):
            array, owner = heap.add("array", MIB), heap.add(name, module="__main__")
            heap.edge(owner, array, name="data")
            heap.edge(array, owner, Edge.ITEM | hidden, 0)
    found = [(each["kind"], each["type"], each["count"]) for each in suspects(heap)]
    assert found == [("unrooted", "Model", 40), ("garbage", "Page", 20)]


def test_like_cycles_are_counted_together_whichever_member_comes_first(suspects):
    heap = Heap()
    for turn in range(30):
        names = ["Opener", "FileHandler", "HttpHandler"]
        made = {name: heap.add(name, module="client") for name in names[turn % 3 :] + names[: turn % 3]}
        for handler in names[1:]:
            heap.edge(made["Opener"], made[handler], name=handler.lower())
            heap.edge(made[handler], made["Opener"], name="parent")
        heap.edge(made["HttpHandler"], heap.add("bytes", MIB), name="certificates")
    assert [(each["type"], each["count"]) for each in suspects(heap)] == [("Opener", 30)]


def test_objects_known_only_from_samples_are_scaled_up(suspects):
    heap = Heap()
    for _ in range(100):
        text = heap.add("str", 1000, refcount=1, flags=ObjectFlag.SAMPLED_ONLY)
        heap.sample(heap.stack(("send", "/srv/app.py", 1)), 1000, text, address=text, interval=512 * KIB)
    (found,) = suspects(heap)
    assert (found["kind"], found["type"]) == ("unrooted", "str")
    assert found["retained_bytes"] == pytest.approx(50 * MIB, rel=0.01)
    assert found["count"] == pytest.approx(50 * MIB / 1000, rel=0.01)


def test_native_blocks_are_charged_to_the_object_that_points_to_them(suspects):
    heap = Heap()
    images = heap.var("IMAGES", "list")
    for _ in range(40):
        image = heap.edge(images, heap.add("Image"), Edge.ITEM, 0)
        heap.sample(heap.stack(("decode", "/srv/app.py", 1)), MIB, image, counted=0, kind=1)
        heap.sample(heap.stack(("connect", "/srv/app.py", 2)), MIB // 2, kind=1)
    found = [(each["kind"], each["retained_bytes"] // MIB) for each in suspects(heap)]
    assert found == [("retained", 40), ("native", 20)]


def test_a_local_variable_is_named_with_its_thread_and_function(suspects):
    heap = Heap()
    thread = heap.root(heap.add("(thread)", 0, module="", name="worker"), "worker", RootKind.THREAD)
    frames = [heap.add("(frame)", 0, module="", name=f"step{n}") for n in range(100)]
    for frame in frames:
        heap.edge(thread, frame, Edge.INTERNAL)
    heap.fill(heap.edge(frames[70], heap.add("list"), Edge.LOCAL, "rows"), 100, MIB)
    assert suspects(heap)[0]["path"][:3] == ["thread worker", "step70()", "local rows (list)"]


def table_and_cache(table_seconds, cache_seconds, callers=(), **process):
    heap = Heap(**process)
    heap.fill(heap.var("TABLE", "list"), 100, MIB, "load", table_seconds)
    heap.fill(heap.var("CACHE", "list"), 30, MIB, "remember", cache_seconds, callers=callers)
    return heap


@pytest.mark.parametrize(
    ("table", "cache", "first"),
    [
        ((0, 2), (3, 50), "CACHE"),  # a table loaded at the start
        ((20, 21), (0, 50), "CACHE"),  # or on first use
        ((0, 1), (2, 10), "CACHE"),  # and the service has been idle since
        ((0, 50), (50, 50.1), "TABLE"),  # a summary built at the end is no trend
        ((0, 50), (0, 50), "TABLE"),
    ],
)
def test_growth_outranks_size(suspects, table, cache, first):
    assert suspects(table_and_cache(table, cache))[0]["path"][1] == f"{first} (list)"


def test_a_table_and_a_cache_that_one_line_filled_in_turn_stay_apart(suspects):
    heap = Heap()
    heap.fill(heap.var("TABLE", "list"), 100, MIB, seconds=(0, 1))
    heap.fill(heap.var("EVEN", "list"), 16, MIB, seconds=(2, 50))
    heap.fill(heap.var("ODD", "list"), 14, MIB, seconds=(2, 50))
    cache, table = suspects(heap)
    assert (cache["path"][1], cache["other_paths"][0][1]) == ("EVEN (list)", "ODD (list)")
    assert (cache["retained_bytes"] // MIB, table["retained_bytes"] // MIB) == (30, 100)


def test_a_window_on_the_newest_objects_does_not_hide_the_list_of_all(suspects):
    heap = Heap()
    recent = heap.var("RECENT", "deque")
    everything = heap.edge(heap.var("store", "Store"), heap.add("list"), name="all")
    for item in heap.fill(everything, 100, MIB)[-25:]:
        heap.edge(recent, item, Edge.ITEM, 0)
    (found,) = suspects(heap)
    assert (found["path"][2], found["retained_bytes"] // MIB) == (".all (list)", 100)


def test_frozen_garbage_is_not_blamed_on_c(suspects):
    heap = Heap()
    for _ in range(20):
        page = heap.add("Page", MIB, flags=ObjectFlag.FROZEN)
        heap.edge(page, page, name="root")
    assert "gc.freeze()" in suspects(heap)[0]["summary"]


def test_what_requests_add_is_growth_however_brief(suspects):
    server = [(name, "/lib/server.py", 1) for name in ("dispatch", "handle", "serve")]
    cache, table = suspects(table_and_cache((0, 50), (50, 50.1), server))
    assert (cache["path"][1], cache["growth"]["growing"]) == ("CACHE (list)", True)
    assert (table["path"][1], table["growth"]["growing"]) == ("TABLE (list)", False)


def test_the_burst_that_ran_out_of_memory_outranks_a_slow_leak(suspects):
    assert suspects(table_and_cache((49.9, 50), (0, 50), reason="near_limit"))[0]["path"][1] == "TABLE (list)"


def test_turnover_is_not_growth(suspects):
    heap = Heap()
    heap.fill(heap.var("RECENT", "deque"), 50, MIB, seconds=(40, 50))
    for second in range(51):
        heap.row("timeline", time_ns=START_NS + second * SECOND, live_bytes=min(second * 5, 50) * MIB)
    assert suspects(heap)[0]["growth"]["growing"]  # that line has freed nothing: something else shrank
    heap.rows["sites"][0]["allocated_bytes"] *= 5
    assert suspects(heap)[0]["growth"].items() >= {"growing": False, "bytes_per_second": 0}.items()


def test_one_buffer_that_is_made_ever_larger_is_growing(suspects):
    heap = Heap()
    heap.fill(heap.var("TABLE", "list"), 100, MIB, "load", (0, 1))
    stack = heap.stack(("append", "/srv/app.py", 1))
    heap.sample(stack, 30 * MIB, heap.var("LOG", "bytearray", size=30 * MIB), time_ns=START_NS + 50 * SECOND)
    heap.site(stack, 30 * MIB, allocated_bytes=270 * MIB, allocated_count=90)
    for second in range(1, 51):
        heap.row("timeline", time_ns=START_NS + second * SECOND, live_bytes=int((100 + second * 0.6) * MIB))
    log, _ = suspects(heap)
    assert log["path"][1] == "LOG (bytearray)"
    assert log["growth"]["bytes_per_second"] == pytest.approx(0.6 * MIB, rel=0.15)


def test_a_tree_is_one_suspect_with_all_its_nodes(suspects):
    heap = Heap()
    nodes = [heap.edge(heap.main, heap.add("Node", module="__main__"), Edge.GLOBAL, "INDEX")]
    for n in range(4000):
        child = heap.add("Node", 16 * KIB, module="__main__")
        nodes.append(heap.edge(nodes[n // 2], child, name=("left", "right")[n % 2]))
    (found,) = suspects(heap)
    assert found["summary"].endswith("4,001 linked Node objects")


def test_a_librarys_private_buffers_are_told_by_its_public_object(suspects):
    heap = Heap()
    frame = heap.edge(heap.main, heap.add("Frame", module="library"), Edge.GLOBAL, "prices")
    for name in ("_values", "_index"):
        heap.edge(frame, heap.add("array", 20 * MIB), name=name)
    (found,) = suspects(heap)
    assert (found["type"], found["retained_bytes"] // MIB, found["other_paths"]) == ("Frame", 40, [])


def test_what_libraries_build_on_import_does_not_stand_out(suspects):
    heap = Heap()
    table = heap.var("UNITS", "list", heap.module("library"))
    frames = ("<module>", "/lib/units.py", 1), ("_find_and_load", "<frozen importlib._bootstrap>", 1)
    for _ in range(20):
        heap.sample(heap.stack(*frames), MIB, heap.edge(table, heap.add("bytes", MIB), Edge.ITEM, 0))
    assert suspects(heap) == []

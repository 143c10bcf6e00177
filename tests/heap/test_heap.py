import json

import pytest

import hprof
import running

PRELUDE = """
import json, hprof

class Listener:
    seen = []
    @hprof.hookimpl
    def hprof_allocation(self, events): self.note("allocation", events)
    @hprof.hookimpl
    def hprof_move(self, events): self.note("move", events)
    @hprof.hookimpl
    def hprof_free(self, events): self.note("free", events)
    @hprof.hookimpl
    def hprof_gc_prologue(self, event): self.note("prologue", [event])
    @hprof.hookimpl
    def hprof_gc_epilogue(self, event): self.note("epilogue", [event])
    @hprof.hookimpl
    def hprof_oom(self, event): self.seen.append(event._asdict())
    def note(self, kind, events):
        self.seen += [event._asdict() | {"kind": kind} for event in events if event.heap != "python"]
"""


def output(folder, source):
    return json.loads(running.python(folder, PRELUDE + source).stdout)


def test_plugins_see_a_blocks_life_in_each_heaps_own_addresses(tmp_path):
    source = """
a = hprof.Heap("a")
profiler = hprof.start({"tracking.enabled": True})
profiler.add_plugin(Listener())
b = hprof.Heap("b")
def fill():
    a.allocate(0, 10); b.allocate(0, 20); a.allocate(11, 30)
fill()
a.collection_began(2); a.move(0, 101); a.free_range(0, 100); a.collection_ended(1)
a.free(101); a.free(999)
del b
profiler.flush()
print(json.dumps(sorted(Listener.seen, key=lambda event: event["seq"])))
"""
    events = output(tmp_path, source)
    assert [(event["kind"], event["heap"], event.get("address")) for event in events] == [
        *[("allocation", "a", 0), ("allocation", "b", 0), ("allocation", "a", 11)],
        *[("prologue", "a", None), ("move", "a", 101), ("free", "a", 11), ("epilogue", "a", None)],
        *[("free", "a", 101), ("free", "b", 0)],
    ]
    assert events[0]["id"] == events[4]["id"] == events[7]["id"] != events[1]["id"]
    assert events[0]["stack"][0][0] == "fill" and events[4]["old_address"] == 0
    assert (events[6]["generation"], events[6]["collected"]) == (2, 1)


def test_sampled_estimates_are_right_and_a_reused_address_replaces_its_block(tmp_path):
    source = """
profiler = hprof.start()
profiler.sampler.start(4096, seed=1)
heap = hprof.Heap("pool")
for turn in range(2):
    for number in range(100_000):
        heap.allocate(number * 400, 400)
[site] = [site for site in profiler.sampler.sites() if site.heap == "pool"]
print([site.live_bytes, site.allocated_bytes])
"""
    assert output(tmp_path, source) == pytest.approx([40e6, 80e6], rel=0.04)


def test_a_dump_has_the_objects_and_what_they_keep_in_python(tmp_path):
    source = """
profiler = hprof.start()
def graph():
    items = [(number, "Tensor", 1 << 20, {"host": None}) for number in range(1, 41)]
    return {"cache": 0}, [(0, "Table", 8, range(1, 41)), *items, (50, "Lost", 5, [bytearray(1 << 20)])]
heap = hprof.Heap("gpu", graph)
def upload():
    for number in range(1, 41):
        heap.allocate(number, 1 << 20)
upload()
broken = hprof.Heap("broken", lambda: ({}, [(-1, "Bad", 1, ())]))
hprof.snapshot("heap.hpdump")
"""
    done = running.python(tmp_path, PRELUDE + source)
    assert "a dump lacks objects of heap broken: ValueError" in done.stderr
    report = running.report(tmp_path, "heap.hpdump")
    suspect = report["suspects"][0]
    assert suspect["retained_bytes"] == pytest.approx(40 << 20, abs=8) and "gpu cache" in suspect["path"][0]
    assert (suspect["sites"][0]["heap"], suspect["sites"][0]["stack"][0]["function"]) == ("gpu", "upload")
    types = {row["name"].rpartition(".")[2]: row for row in report["types"]}
    assert types["Tensor"]["count"] == 40 and types["Lost"]["retained_bytes"] > 1 << 20


def test_a_full_heap_dumps_once_until_it_grows_and_keeps_max_dumps(tmp_path):
    source = """
heap = hprof.Heap("vm")
heap.out_of_memory(1, 1)
hprof.start({"oom.max_dumps": 2}).add_plugin(Listener())
for used in (100, 100, 101, 200, 400):
    heap.out_of_memory(64, used, 500)
hprof.current().configure({"oom.enabled": False})
heap.out_of_memory(64, 9000)
print(json.dumps(Listener.seen))
"""
    events = output(tmp_path, source)
    assert [(event["used_bytes"], event["limit_bytes"]) for event in events] == [
        (100, 500),
        (200, 500),
        (400, 500),
    ]
    assert {str(path) for path in tmp_path.rglob("*.hpdump")} == {event["dump_path"] for event in events[1:]}
    request = running.report(tmp_path)["failed_request"]
    assert (request["bytes"], request["heap"], request["stack"][0]["function"]) == (64, "vm", "<module>")


def test_an_embedders_code_is_created_moved_and_deleted(tmp_path):
    source = """
class Code:
    @hprof.hookimpl
    def hprof_code(self, events):
        Listener.seen += [[e.kind, e.address, e.old_address] for e in events if e.name == "jit"]
with hprof.start() as profiler, hprof.Heap("vm") as heap:
    profiler.add_plugin(Code())
    heap.code("created", "jit", 64, 8, file="app.js", line=3)
    heap.code("moved", "jit", 128, 8, old_address=64)
    heap.code("deleted", "jit", 128, 8)
print(json.dumps(Listener.seen))
"""
    assert output(tmp_path, source) == [["created", 64, 0], ["moved", 128, 64], ["deleted", 128, 0]]


def test_wrong_use_is_named():
    with hprof.Heap("used") as heap:
        for call, error, message in (
            (lambda: hprof.Heap("used"), hprof.Error, "already a heap named used"),
            (lambda: hprof.Heap("python"), hprof.Error, "already"),
            (lambda: hprof.Heap(""), hprof.Error, "a heap's name"),
            (lambda: heap.allocate(-1, 8), ValueError, "not -1"),
            (lambda: heap.move(0, 1 << 70), ValueError, "below 2"),
            (lambda: heap.allocate(8), TypeError, r"allocate\(address, size\)"),
            (lambda: heap.free("8"), TypeError, "integer"),
            (heap.collection_ended, hprof.Error, "no collection"),
        ):
            with pytest.raises(error, match=message):
                call()
    with pytest.raises(hprof.Error, match="is closed"):
        heap.allocate(0, 8)
    hprof.Heap("used").close()

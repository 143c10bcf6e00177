from running import python

START = """
import ctypes, gc, os, sys, threading, time, hprof
class Blocks:
    @hprof.hookimpl
    def hprof_allocation(self, events): seen.extend(("allocation", event) for event in events)
    @hprof.hookimpl
    def hprof_move(self, events): seen.extend(("move", event) for event in events)
    @hprof.hookimpl
    def hprof_free(self, events): seen.extend(("free", event) for event in events)
class Collections:
    @hprof.hookimpl
    def hprof_gc_prologue(self, event): seen.append(("prologue", event))
    @hprof.hookimpl
    def hprof_gc_epilogue(self, event): seen.append(("epilogue", event))
seen = []
p = hprof.start({"sampling.interval": "16KiB"})
"""


def check(folder, source):
    assert python(folder, START + source).stderr == ""


def test_a_block_keeps_its_id_from_allocation_to_free(tmp_path):
    check(
        tmp_path,
        """
p.add_plugin(Blocks)
def grow():
    buffer, walls = bytearray(1_000_000), []
    for _ in range(6):
        walls.append(bytes(len(buffer) // 2))
        buffer *= 2
began = time.time_ns()
grow()
p.flush()
first = next(event for _, event in seen if 1_000_000 < event.size < 1_000_100)
assert first.stack[0].function == "grow" and first.time_ns >= began and abs(first.weight - 1) < 1e-9
assert (first.heap, first.thread_id, first.interpreter_id, first.native) == ("python", os.getpid(), 0, False)
kinds, life = zip(*[(kind, event) for kind, event in seen if event.id == first.id])
assert kinds == ("allocation", *["move"] * (len(life) - 2), "free") and len(life) > 2
assert [move.old_address for move in life[1:-1]] == [event.address for event in life[:-2]]
assert (life[-1].address, life[-1].size // 1000) == (life[-2].address, 64_000)
assert sorted(event.seq for event in life) == [event.seq for event in life]
assert len({event.seq for _, event in seen}) == len(seen)
""",
    )


def test_events_come_in_batches_without_being_asked_for(tmp_path):
    check(
        tmp_path,
        """
class Sizes:
    @hprof.hookimpl
    def hprof_allocation(self, events): seen.append(sum(event.size * event.weight for event in events))
p.add_plugin(Sizes)
kept = [bytes(167) for _ in range(100_000)]
while sum(seen) < 18e6:
    time.sleep(0.01)
assert len(seen) < p.counters()["samples.taken"] / 10
""",
    )


def test_only_wanted_kinds_are_kept_and_overflow_is_counted(tmp_path):
    check(
        tmp_path,
        """
from hprof.native import _core
p.sampler.start(1, native=False)
bytes(1000), gc.collect()
assert _core.take_events() == b""
busy, release = threading.Event(), threading.Event()
class Frees:
    @hprof.hookimpl
    def hprof_free(self, events): pass
p.add_plugin(Frees)
p.every(0.001, lambda: (busy.set(), release.wait()))  # so that the pump takes nothing
busy.wait()
for _ in range(140_000): bytes(1000)
p.sampler.stop()
import struct
events = list(struct.iter_unpack("=6Q4IHB?4x", _core.take_events()))
assert len(events) == 2**17 and {event[11] for event in events} == {1}
dropped = p.counters()["events.dropped"]
assert dropped >= 140_000 - sum(event[4] == bytes(1000).__sizeof__() for event in events) > 0
release.set()
""",
    )


def test_collections_are_told_unseen_by_the_program(tmp_path):
    check(
        tmp_path,
        """
gc.collect(), gc.disable()
calls, errors = [], []
gc.callbacks.append(lambda phase, details: calls.append((phase, details["generation"])))
p.add_plugin(Collections, "collections")
assert len(gc.callbacks) == 1
gc.callbacks.insert(0, lambda *_: 1 / 0)
sys.unraisablehook = lambda failure: errors.append(failure.exc_type)
for _ in range(10):
    cycle = []; cycle.append(cycle)
del cycle
collected = gc.collect()
assert calls == [("start", 2), ("stop", 2)] and errors == [ZeroDivisionError] * 2
gc.callbacks.clear()
gc.collect(0)
p.flush()
told = [(kind, event.generation) for kind, event in seen]
assert told == [("prologue", 2), ("epilogue", 2), ("prologue", 0), ("epilogue", 0)]
assert seen[1][1].collected == collected >= 10 and seen[1][1].duration_ns > 0
p.remove_plugin("collections")
gc.callbacks.append(lambda phase, details: calls.append(phase))
gc.collect(), p.flush()
assert calls[2:] == ["start", "stop"] and len(seen) == 4
""",
    )


def test_a_child_does_not_repeat_its_parents_events(tmp_path):
    check(
        tmp_path,
        """
p.add_plugin(Blocks)
kept = bytes(1_000_000)
if not (pid := os.fork()):
    seen.clear()
    del kept
    p.flush()
    os._exit([kind for kind, event in seen if event.size > 1_000_000] != ["free"])
assert os.waitpid(pid, 0)[1] == 0
""",
    )

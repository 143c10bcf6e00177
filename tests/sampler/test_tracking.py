import json
import sys
from pathlib import Path

import pytest

from builds import PYTHONS_ALLOCATOR
from running import python, run

START = """
import array, contextvars, gc, os, sys, time, hprof
p = hprof.start({"tracking.enabled": True, "tracking.interval": "manual"})
tracker = p.tracker
def make(count, size):
    return [b"x" * (size - b"".__sizeof__()) for _ in range(count)]
"""


def check(folder, source, **options):
    assert python(folder, START + source, **options).stderr == ""


def test_live_bytes_by_line_agree_with_tracemalloc(tmp_path):
    program = Path(__file__).parent / "programs" / "by_line.py"
    ours, theirs = (
        json.loads(run([sys.executable, program, tool], tmp_path).stdout) for tool in ("hprof", "tracemalloc")
    )
    lines = [line for line in ours | theirs if max(ours.get(line, 0), theirs.get(line, 0)) > 50_000]
    assert len(lines) >= 9
    assert {line: ours.get(line) for line in lines} == pytest.approx(
        {line: theirs.get(line) for line in lines}, rel=0.01
    )


def test_following_collections_charges_nothing_to_the_line_that_collects(tmp_path):
    check(
        tmp_path,
        """
def collect():
    gc.collect(0)
kept = [collect() or {"key": n} for n in range(1000)]
sites = [s for s in p.sampler.sites() if s.stack and s.stack[0].function == "collect"]
kept_by_the_collector = 10_240 * ("t" in sys.abiflags)  # its stack of objects to visit
assert sum(s.live_bytes for s in sites) < 2000 + kept_by_the_collector, sites
""",
    )


def test_a_reused_address_is_a_new_object(tmp_path):
    check(
        tmp_path,
        """
class Plain: pass
makers = [
    lambda n: n + 0.5, lambda n: n + 100_000, lambda n: (n, n), lambda n: [n], lambda n: {n: n},
    lambda n: {n}, lambda n: slice(n), lambda n: range(n), lambda n: f"text {n}",
    lambda n: Plain(), lambda n: contextvars.copy_context(),
]
count = 4000 if "t" in sys.abiflags else 100  # mimalloc first uses up the rest of a slab
for _ in range(2):
    for maker in makers:
        addresses, ids = array.array("Q", [0] * count), array.array("Q", [0] * count)
        for n in range(count):
            value = maker(n)
            addresses[n], ids[n] = id(value), tracker.id_of(value)
            del value
        assert len(set(addresses)) < count == len(set(ids)), maker(0)
    gc.collect()  # which resets some of the free lists
assert tracker.id_of(sys) is None
""",
    )


def test_ids_hold_across_moves_and_snapshots(tmp_path):
    check(
        tmp_path,
        """
class Kept: pass
def grow():
    text = str(10**30)
    first, addresses = tracker.id_of(text), set()
    for _ in range(300):
        text += "0123456789"  # a realloc, once the interpreter has specialized this line
        addresses.add(id(text))
    return len(addresses) > 1 and tracker.id_of(text) == first
assert [grow() for _ in range(10)][-1]
kept = [Kept() for _ in range(10)]
before = set(map(tracker.id_of, kept))
hprof.snapshot("first.hpdump")
del kept[5:]
kept += [Kept() for _ in range(5)]
after = set(map(tracker.id_of, kept))
hprof.snapshot("second.hpdump")
p.stop()
ids_in = lambda path: set(hprof.load(path).table("samples")["id"].tolist())
first, second = ids_in("first.hpdump"), ids_in("second.hpdump")
assert len(before & after) == 5 and before <= first and after <= second
assert not (before - after) & second and not (after - before) & first
""",
    )


def test_between_gives_what_is_still_alive(tmp_path):
    check(
        tmp_path,
        """
times, kept = [], []
for size in (1001, 1002, 1003):
    times.append(time.time_ns())
    kept.append(make(500, size))
times.append(time.time_ns())
count = tracker.id_count
del kept[1][200:]
assert abs(count - tracker.id_count - 300) < 3
def sizes(first, last):
    return [s.size for s in tracker.between(times[first], times[last]) if 1000 < s.size < 1004]
assert (sizes(0, 1), sizes(1, 2), len(sizes(1, 3)), sizes(2, 2)) == ([1001] * 500, [1002] * 200, 700, [])
sample = next(s for s in tracker.between(times[1], times[2]) if s.size == 1002)
assert (sample.id, sample.weight, sample.stack[0].line) == (tracker.id_of(kept[1][0]), 1, 6)
for wrong, cause in [((time.time(), time.time()), "time_ns"), ((2, 1), "earlier time first")]:
    try: tracker.between(*wrong)
    except hprof.Error as error: assert cause in str(error)
    else: raise AssertionError(cause)
""",
    )


def test_slices_stream_what_changed(tmp_path):
    check(
        tmp_path,
        """
streamed = []
class Listener:
    @hprof.hookimpl
    def hprof_slices(self, slices): streamed.extend(slices)
p.add_plugin(Listener)
tracker.update()
def large(slices):
    ours = [each for each in slices if each.number in (1, 2)]
    return {each.number: (round(each.live_count, -2), round(each.live_bytes, -5)) for each in ours}
first = make(1000, 1000)
assert large(tracker.update()) == {1: (1000, 1_000_000)}
second = make(2000, 1000)
del first[500:]
assert large(tracker.update()) == {1: (500, 500_000), 2: (2000, 2_000_000)}
tracker.update()
assert large(tracker.update()) == {}
del second
assert large(tracker.update()) == {2: (0, 0)}
assert large(streamed) == {1: (500, 500_000), 2: (0, 0)}
p.configure({"tracking.interval": "5ms"})
del first
while large(streamed)[1] != (0, 0):
    time.sleep(0.01)
""",
    )


def test_its_memory_follows_the_live_heap(tmp_path):
    check(
        tmp_path,
        """
def size(): return int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
before = size()
kept = make(400_000, 48)
at_peak = size()
survivors = kept[::1000]
ids = list(map(tracker.id_of, survivors))
del kept
tracker.update()
assert size() < at_peak - 30e6 and list(map(tracker.id_of, survivors)) == ids
settled = size()
for _ in range(2000):
    make(200, 48), tracker.update()
assert size() < settled + 1e6
hprof.snapshot("heap.hpdump"), p.stop()
assert len(hprof.load("heap.hpdump").table("slices")["time_ns"]) < 50
""",
    )


def test_without_stacks_there_are_still_ids(tmp_path):
    check(
        tmp_path,
        """
p.configure({"tracking.trace_allocations": False})
began = time.time_ns()
kept = make(100, 1001)
assert [s.stack for s in tracker.between(began, time.time_ns()) if s.size == 1001] == [()] * 100
""",
    )


@pytest.mark.parametrize("allocator", [PYTHONS_ALLOCATOR, "debug"])
def test_a_stop_leaves_a_fair_sample_and_a_sound_interpreter(tmp_path, allocator):
    check(
        tmp_path,
        """
p.configure({"sampling.interval": "16KiB"})
kept = make(100_000, 200)
chain = None
for _ in range(50_000): chain = [{0: (chain,)}]
del chain  # too deep to die by recursion
p.configure({"tracking.enabled": False})
assert tracker.id_count == 0 and abs(p.sampler.live_bytes / 20.8e6 - 1) < 0.15
del kept
assert p.sampler.live_bytes < 200_000
assert sum(len([(n + 0.5, {n: n})]) for n in range(10_000)) == 10_000
try: tracker.update()
except hprof.Error as error: assert "tracking.enabled" in str(error)
else: raise AssertionError
""",
        env={"PYTHONMALLOC": allocator},
    )


def test_stopping_keeps_every_large_block_however_full_the_table_is(tmp_path):
    check(
        tmp_path,
        """
for count in range(1000, 6000, 250):
    tracker.stop()
    p.sampler.start(64)
    tracker.start()
    kept = make(count, 2000)
    tracker.stop()
    assert sum(each.size == 2000 for each in p.sampler.samples()) == count
    del kept
""",
    )

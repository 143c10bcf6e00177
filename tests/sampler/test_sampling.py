import pytest

from running import python

START = """
import gc, os, sys, threading, time, hprof
p = hprof.start({"sampling.interval": "16KiB"})
sampler = p.sampler
def make(count=200, size=100_000):
    return [b"x" * size for _ in range(count)]
def small(count=100_000):
    return [b"x" * (200 - b"".__sizeof__() + 0 * n) for n in range(count)]
def live(function):
    return sum(s.live_bytes for s in sampler.sites() if any(f.function == function for f in s.stack))
def near(value, truth, share=0.15):
    assert abs(value / truth - 1) < share, (value, truth)
"""


def check(folder, source, before="", **options):
    assert python(folder, before + START + source, **options).stderr == ""


def test_live_peak_and_total_follow_the_program(tmp_path):
    check(
        tmp_path,
        """
for _ in range(2):
    kept = None
    kept = make()
del kept[50:]
site = sampler.sites()[0]
near(site.live_bytes, 5e6, 0.05), near(site.peak_bytes, 20e6, 0.05), near(site.allocated_bytes, 40e6, 0.05)
assert (site.stack[0].line, site.stack[-1].function, site.native) == (6, "<module>", False)
near(sampler.live_bytes, 5e6), near(sampler.peak_bytes, 20e6)
sampler.reset_peak()
near(sampler.peak_bytes, 5e6), near(sampler.sites()[0].peak_bytes, 5e6)
""",
    )


def test_frees_are_followed_after_a_stop(tmp_path):
    check(
        tmp_path,
        """
kept = small()
p.configure({"sampling.enabled": False})
more = make()
assert not sampler.running and p.recorder.path is None and live("make") == 0
near(live("small"), 20.8e6)
del kept
assert live("small") < 100_000
p.configure({"sampling.enabled": True, "sampling.interval": "8KiB"})
kept = small()
near(live("small"), 20.8e6)
p.stop()
sampler = hprof.start().sampler
del kept
assert live("small") == 0
""",
    )


def test_names_outlive_their_code_and_its_address(tmp_path):
    check(
        tmp_path,
        """
kept, addresses = [], set()
for n in range(200):
    space = {}
    exec(compile("\\n" * n + f"def é_{n}(): return bytes(400_000)", f"\\udcff/𝔣{n}.py", "exec"), space)
    function = space.pop(f"é_{n}")
    kept.append(function())
    addresses.add(id(function.__code__))
    del function
    __import__("gc").collect()  # without a GIL, only this frees code
assert len(addresses) < 100
found = {site.stack[0][:3] for site in sampler.sites() if site.live_bytes >= 400_000}
# New names may make compile() enlarge the table of interned strings, which is as large.
found = {frame for frame in found if frame[:2] != ("<module>", __file__)}
assert found == {(f"é_{n}", f"\\udcff/𝔣{n}.py", n + 1) for n in range(200)}
""",
    )


def test_deep_stacks_are_cut_and_say_so(tmp_path):
    check(
        tmp_path,
        """
def down(depth):
    return down(depth - 1) if depth else bytes(1_000_000)
sampler.start(stack_depth=10)
kept = down(8), down(9), down(500)
found = [(len(sample.stack), sample.truncated) for sample in sampler.samples() if sample.size > 1_000_000]
assert found == [(10, False), (10, True), (10, True)], found
""",
    )


def test_a_full_stack_tree_still_names_new_sites(tmp_path):
    check(
        tmp_path,
        """
import random
sampler.start(1024, native=False)
def wander(depth):
    if not depth: return len(bytes(20_000))
    if random.random() < 0.5: return wander(depth - 1)
    return wander(depth - 1)
for _ in range(3000):
    wander(100)
assert p.counters()["stacks.shortened"] > 0 == p.counters()["stacks.table_full"]
def late(): return bytes(1_000_000)
kept = late()
assert [sample.stack[0].function for sample in sampler.samples() if sample.size > 1_000_000] == ["late"]
""",
    )


def test_endless_generated_code_leaves_room_for_later_names(tmp_path):
    check(
        tmp_path,
        """
sampler.start(16384, native=False)
def generate(name):
    scope = {}
    exec(compile(f"def {name}(): return bytes(500_000)", f"<{name}>", "exec"), scope)
    return scope[name]()
first = generate("first")
for number in range(3000):
    last = generate(f"made_{number}_" + "x" * 900)
def late(): return bytes(500_000)
kept = late()
named = [sample.stack[0].function for sample in sampler.samples() if sample.size > 500_000]
assert named == ["first", "<generated>", "late"], named
assert p.counters()["stacks.names_merged"] > 0 == p.counters()["stacks.names_dropped"]
""",
    )


def test_samples_pass_through_the_filter(tmp_path):
    check(
        tmp_path,
        """
kept = [make(3, 10**6)]
between = time.time_ns()
thread = threading.Thread(target=lambda: kept.append(make(5, 10**6)))
thread.start(), thread.join()
class Cycle:
    def __del__(self): kept.append(make(7, 10**6))
cycle = Cycle(); cycle.itself = cycle; del cycle; gc.collect()
def count(**conditions):
    return sum(sample.size > 10**6 for sample in sampler.samples(function="make", **conditions))
assert count() == count(kind="object", pid=os.getpid(), interpreter_id=0) == 15
assert (count(thread_id=thread.native_id), count(state="gc"), count(kind="native")) == (5, 7, 0)
assert (count(time_origin_ns=between), count(time_origin_ns=0, time_extent_ns=between)) == (12, 3)
""",
    )


def test_its_own_reading_is_not_sampled(tmp_path):
    check(
        tmp_path,
        """
kept = small(20_000)
readings = [(sampler.samples(), sampler.sites()) for _ in range(30)]
near(sampler.live_bytes, live("small"), 0.05)
""",
    )


def test_wrong_arguments_name_their_cause(tmp_path):
    check(
        tmp_path,
        """
for call, cause in [
    (lambda: sampler.start(0), "interval = 0: must be at least 1"),
    (lambda: sampler.start("1TiB"), "at most 2GiB"),
    (lambda: sampler.start(stack_depth="deep"), "a whole number"),
    (lambda: sampler.samples(colour=1), "no filter 'colour'"),
    (lambda: (p.stop(), sampler.sites()), "has stopped"),
]:
    try: call()
    except hprof.Error as error: assert cause in str(error), error
    else: raise AssertionError(cause)
assert sampler.interval == 16384
""",
    )


def test_forked_children_draw_samples_of_their_own(tmp_path):
    source = """
for _ in range(2):
    if not os.fork():
        kept = small(20_000)
        samples = sampler.samples(function="small")
        assert {sample.thread_id for sample in samples} == {os.getpid()}
        chosen = {sample.address for sample in samples}
        print([n for n, block in enumerate(kept) if id(block) in chosen], flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
"""
    first, second = python(tmp_path, START + source).stdout.splitlines()
    assert len(first) > 100 and first != second


def test_threads_allocate_while_others_fork_start_and_stop(tmp_path):
    check(
        tmp_path,
        """
import warnings, zlib
warnings.simplefilter("ignore", DeprecationWarning)
done = False
def churn():
    while not done:
        zlib.compress(b"x" * 10_000), small(50)  # zlib allocates without the GIL
threads = [threading.Thread(target=churn) for _ in range(3)]
sys.setswitchinterval(1e-4)
[thread.start() for thread in threads]
for turn in range(12):
    p.stop()
    p = hprof.start({"sampling.interval": [64, 20_000][turn % 2], "tracking.enabled": turn % 3 == 0})
    if not (pid := os.fork()):
        small(1000)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
done = True
[thread.join() for thread in threads]
sampler = p.sampler
assert live("churn") < 200_000
""",
    )


def test_tracemalloc_that_came_first_takes_the_hooks_away(tmp_path):
    check(
        tmp_path,
        """
kept = small()
near(live("small"), 20.8e6)
tracemalloc.stop()
del kept
while not p.counters()["hooks.removed_by_another_tool"]:
    time.sleep(0.01)
assert live("small") == 0 < p.counters()["samples.dropped_stale"]
kept = small()
near(live("small"), 20.8e6)
del kept
assert live("small") < 100_000
""",
        before="import tracemalloc; tracemalloc.start()",
    )


def test_tracemalloc_that_came_later_is_undisturbed(tmp_path):
    check(
        tmp_path,
        """
import tracemalloc
for turn in range(6):
    tracemalloc.start()
    if turn % 2: p.tracker.start()  # which needs hooks of another kind, above tracemalloc's
    kept = small(20_000)
    near(tracemalloc.get_traced_memory()[0], 4.17e6, 0.02)
    near(sum(200 * s.weight for s in sampler.samples() if s.size == 200), 4e6, 0.35)
    p.tracker.stop()
    tracemalloc.stop()
    del kept
    assert live("small") < 100_000
tracemalloc.start()
p.stop()
kept = small(20_000)
tracemalloc.stop()
sampler = hprof.start({"sampling.interval": "16KiB"}).sampler
kept = small()
near(live("small"), 20.8e6)
""",
    )


def test_tracemalloc_can_stop_while_the_pump_waits_for_the_gil(tmp_path):
    check(
        tmp_path,
        """
import functools, operator, tracemalloc
rounds = []
p.every(0.001, lambda: rounds.append(1))
for _ in range(5):
    tracemalloc.start()
    count = len(rounds)
    while len(rounds) == count: time.sleep(0.001)
    list(map(operator.call, [functools.partial(sum, range(20_000)), tracemalloc.stop]))  # keeps the GIL
""",
    )


def test_subinterpreters_are_sampled(tmp_path):
    source = """
try: import _interpreters as interpreters
except ImportError: import _xxsubinterpreters as interpreters
other = interpreters.create()
interpreters.run_string(other, "size = 200 - b''.__sizeof__()")
interpreters.run_string(other, "def inside(): return [b'x' * (size + 0 * n) for n in range(100_000)]")
interpreters.run_string(other, "kept = inside()")
near(live("inside"), 20.8e6)
assert {sample.interpreter_id for sample in sampler.samples(function="inside")} == {int(other)}
interpreters.destroy(other)
assert live("inside") < 100_000
"""
    check(tmp_path, source)


@pytest.mark.parametrize("mode", [{}, {"tracking.enabled": True}])
def test_a_dump_has_the_same_sites(tmp_path, mode):
    check(
        tmp_path,
        f"""
p.configure({mode})
kept = small(20_000)
expected = sampler.sites()[0]
hprof.snapshot("heap.hpdump")
p.stop()
found = hprof.load("heap.hpdump").report()["sites"][0]
assert (found["live_bytes"], found["stack"][0]["line"]) == (expected.live_bytes, expected.stack[0].line)
""",
    )

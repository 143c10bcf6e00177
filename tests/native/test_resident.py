"""Only resident pages are live, and those of an allocator's mapping go to the line that brought them in."""

import textwrap
from pathlib import Path

import pytest

from builds import needs_untouched_bytes
from libraries import compile_library
from running_out import MIB, report_of

PRELUDE = """
import mmap
GIB = 1 << 30
profiler, arena = start(sampling_interval="64KiB"), Library(LIBRARY)

def live(function=None, figure="live_bytes"):
    "In whole MiB, of the sites under a Python function, or of all."
    sites = profiler.sampler.sites()
    is_under = lambda site: function in [None, *(frame.function for frame in site.stack if not frame.native)]
    return round(sum(getattr(site, figure) for site in sites if is_under(site)) / MIB)

def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)

def first(*arguments):
    arena.fill(*arguments)

def second(*arguments):
    arena.fill(*arguments)
"""


@pytest.fixture(scope="session")
def arena(tmp_path_factory):
    source = Path(__file__).parent / "programs" / "arena.c"
    return compile_library(source, tmp_path_factory.mktemp("arena") / "libarena.so")


@pytest.fixture
def run(check, arena):
    env = {"PYTHONPATH": Path(__file__).parents[1] / "snapshot" / "programs"}  # for seccomp.py
    return lambda source: check(PRELUDE + textwrap.dedent(source), library=arena, env=env)


def test_pages_go_to_the_line_that_touched_them_until_they_are_given_back(run):
    run("""
        for reserve, give_back in [
            ("reserve", arena.discard),
            ("reserve_plainly", arena.unmap),
            ("reserve_closed", arena.map_over),
            ("reserve_huge", arena.discard),
        ]:
            whole = getattr(arena, reserve)(GIB)
            base = (whole | (2 * MIB - 1)) + 1
            arena.open_up(base, 900 * MIB)
            assert live() == 0
            first(base, 8 * MIB)
            second(base + 800 * MIB, 20 * MIB)
            assert (live("first"), live("second"), live()) == (8, 20, 28), reserve
            assert native_names(profiler.sampler.sites()[0])[0].startswith("reserve")
            give_back(base + 804 * MIB, 12 * MIB)
            assert (live("first"), live("second"), live()) == (8, 8, 16), reserve
            arena.unmap(whole, GIB)
            assert live() == 0
        assert profiler.sampler.peak_bytes < 30 * MIB
    """)


def test_pages_that_come_back_go_to_their_new_line(run):
    run("""
        base = arena.reserve(GIB)
        first(base, 8 * MIB)
        arena.discard(base, 8 * MIB)
        second(base, 4 * MIB)
        assert (live("first"), live("second")) == (0, 4)
    """)


def test_lazily_freed_pages_are_live_only_once_they_are_used_again(run):
    run("""
        base = arena.reserve(GIB)
        first(base, 32 * MIB)
        arena.free_lazily(base, 32 * MIB)
        assert live() == 0
        second(base, 16 * MIB)
        wait_for(lambda: 15 <= live() <= 17)
        arena.discard(base, 32 * MIB)
        assert live() == 0
    """)


def test_pages_that_were_only_read_are_not_live(run):
    run("""
        for start_of in (arena.reserve, arena.zeros):
            arena.read_all(start_of(64 * MIB), 64 * MIB)
            assert live() == 0
    """)


@needs_untouched_bytes
def test_a_large_block_counts_as_it_is_filled_and_keeps_its_line(run):
    run("""
        def make():
            return arena.zeros(64 * MIB), bytes(64 * MIB), mmap.mmap(-1, 64 * MIB)
        block, unused, shared = make()
        assert live() == 0 and live("make", "allocated_bytes") == 192
        first(block, 16 * MIB)
        shared[8 * MIB : 12 * MIB] = b"x" * (4 * MIB)
        assert live("make") == live() == 20
    """)


def test_a_peak_inside_one_call_is_seen(run):
    run("""
        def in_arena():
            arena.fill_and_discard(arena.reserve(GIB), 24 * MIB)
        in_arena()
        assert (live(), live("in_arena", "peak_bytes")) == (0, 24)
        arena.fill_two_and_free(16 * MIB)
        assert (live(), round(profiler.sampler.peak_bytes / MIB)) == (0, 32)
    """)


def test_a_native_threads_pages_go_to_the_line_that_waits_for_it(run):
    run("""
        def query():
            arena.fill_in_worker(base, 16 * MIB, ctypes.addressof(holding))
        base, holding, done = arena.reserve(GIB), ctypes.c_int(1), threading.Event()
        threads = [threading.Thread(target=target, daemon=True) for target in (done.wait, query)]
        for thread in threads:
            thread.start()
        wait_for(lambda: profiler.sampler.live_bytes >= 16 * MIB)
        assert live("query") >= 14
        holding.value = 0
        done.set()
    """)


def test_a_vast_reservation_is_searched_to_its_end(run):
    run("""
        base = arena.reserve_closed(64 * GIB)
        arena.open_up(base + 60 * GIB, GIB)
        first(base + 60 * GIB, 8 * MIB)
        wait_for(lambda: live() == 8)
        arena.unmap(base, 64 * GIB)
        assert live() == 0
    """)


def test_a_dump_gives_a_private_mmap_object_its_resident_pages(run, tmp_path):
    run("""
        REGION = mmap.mmap(-1, GIB, mmap.MAP_PRIVATE)
        for offset in range(500 * MIB, 524 * MIB, mmap.PAGESIZE):
            REGION[offset] = 1
        profiler.snapshot("heap.hpdump")
    """)
    top = report_of(tmp_path / "heap.hpdump")["suspects"][0]
    assert "REGION" in " ".join(top["path"]) and round(top["retained_bytes"] / MIB) == 24


@pytest.mark.parametrize("discarded", [0, 30, 60])
def test_lines_that_take_an_allocators_pages_in_turn_are_one_suspect(run, tmp_path, discarded):
    run(f"""
        fill = arena["fill"]
        fill.argtypes = pointer, size_t

        def work(base):
            fill(base + 100 * MIB, 12 * MIB), live()
            for at in range(base, base + 60 * MIB, 10 * MIB):
                fill(at, 6 * MIB), live()
                fill(at + 6 * MIB, 4 * MIB), live()
            arena.discard(base, {discarded} * MIB)

        work(arena.reserve(GIB))
        profiler.snapshot("heap.hpdump")
    """)
    found = [  # on a busy machine, a few pages go to the wrong line
        (each["when"], round(each["retained_bytes"] / MIB / 6) * 6, len(each["sites"]))
        for each in report_of(tmp_path / "heap.hpdump")["suspects"]
    ]
    of_loop = [("now", 60 - discarded, 2), ("peak", discarded, 2)]
    assert sorted(found) == sorted([("now", 12, 1), *(each for each in of_loop if each[1])])


def test_a_child_keeps_what_it_inherits_and_adds_its_own(run):
    run("""
        base = arena.reserve(GIB)
        block = arena.zeros(64 * MIB)
        first(base, 8 * MIB), first(block, 8 * MIB)
        if os.fork() == 0:
            second(base + 8 * MIB, 4 * MIB), second(block + 8 * MIB, 4 * MIB)
            os._exit((live("first"), live("second"), live()) != (8, 4, 24))
        assert os.wait()[1] == 0 and live() == 16
    """)


def test_under_a_filter_that_kills_for_mincore(run):
    run("""
        import seccomp
        seccomp.answer(["mincore", "process_vm_readv"], seccomp.KILL_PROCESS)
        first(arena.reserve(GIB), 8 * MIB)
        second(arena.zeros(64 * MIB), 4 * MIB)
        assert live("first") == 8 and 12 <= live() <= 13
    """)


def test_threads_that_map_and_unmap_leave_nothing_live(run):
    run("""
        threads = [threading.Thread(target=arena.churn, args=(2 * MIB, 50)) for _ in range(3)]
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            assert live() <= 7
        assert live() == 0
    """)


def test_a_signal_handler_may_fork_in_the_middle_of_a_search(run):
    run("""
        arena.churn_while_a_handler_forks(MIB // 4, 150)
        assert live() == 0
    """)

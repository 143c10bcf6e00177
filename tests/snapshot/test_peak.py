"""The snapshots near the peak: held ones, and when the dump plugin takes them."""

import os
import textwrap

import pytest

from dumps import Seen
from running import hprof, python, script, wait_until

HELPERS = """
import glob, os, signal, socket, sys, time, hprof
MIB = 1 << 20
PADDING = []

class Row:
    def __init__(self, size=0):
        self.data = b"x" * size

def start(**options):
    return hprof.start({"sampling.interval": "32KiB", "dump": options})

def wait_until(condition):
    while not condition():
        time.sleep(0.01)

def forks():
    return hprof.current().counters()["snapshot.taken"]

def until_next_fork(act):
    # A fork may catch `act` at its highest, so it must give back less than half of the padding.
    # Without the GIL, a list that grows has its old and its new table at once.
    act()
    before = forks()
    PADDING.append(b"x" * (640 << 10))  # a new high, in case there has been a fork already
    wait_until(lambda: forks() > before)
    hprof.current().flush()  # the look that forked has ended

def children():
    pids = filter(str.isdigit, os.listdir("/proc"))
    return [int(pid) for pid in pids if parent_of(pid) == os.getpid()]

def parent_of(pid):
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[1])
    except OSError:
        return None
"""


def run_python(folder, source, **options):
    return python(folder, HELPERS + textwrap.dedent(source), **options)


def dumps(folder):
    return sorted(path.name.split(".")[2] for path in folder.glob("hprof-dumps/*.hpdump"))


def rows_in(folder, name="peak"):
    (path,) = folder.glob(f"hprof-dumps/*.{name}.hpdump")
    seen = Seen(path)
    assert seen.contents.maps["process"]["reason"] == "peak"
    return len(seen.instances("Row"))


def test_a_held_snapshot_has_the_heap_of_its_fork_and_the_program_can_not_tell(tmp_path):
    source = """
        profiler = hprof.start()
        signal.signal(signal.SIGCHLD, lambda *_: os._exit(9))
        rows = [Row() for _ in range(7)]
        server = socket.create_server(("127.0.0.1", 0))
        first = profiler.snapshot(reason="peak", held=True)
        address = server.getsockname()
        server.close()
        socket.create_server(address).close()
        try:
            os.wait()
        except ChildProcessError:
            rows.clear()
        assert first.poll().status == "held" and not glob.glob("hprof-dumps/*.hpdump")
        first.write()
        assert first.poll(wait=True).status == "complete" and first.cpu_seconds > 0

        unwanted, too_large = (profiler.snapshot(first.path, "peak", held=True) for _ in range(2))
        unwanted.cancel()
        too_large.write(max_bytes=1000)
        assert "does not fit" in too_large.poll(wait=True).error
        assert not children() and profiler.counters()["snapshot.failed"] == 1
        for target, options in (("elsewhere.hpdump", {}), (None, {"private": False})):
            try:
                profiler.snapshot(target, held=True, **options)
            except hprof.Error as error:
                print(error)
    """
    said = run_python(tmp_path, source).stdout
    assert "into the output folder" in said and "takes no private" in said
    assert (dumps(tmp_path), rows_in(tmp_path)) == (["peak"], 7)


def test_a_buffer_that_grows_beside_a_held_snapshot_counts_in_full(tmp_path):
    source = """
        profiler, buffer = hprof.start(), bytearray(b"x") * (8 * MIB)
        held = profiler.snapshot(held=True)
        for _ in range(100):
            buffer.extend(b"x" * 80_000)
        wait_until(lambda: profiler.sampler.live_bytes > 0.9 * len(buffer))
    """
    run_python(tmp_path, source, timeout=60)


def test_a_held_snapshot_is_not_a_forked_childs_and_ends_with_a_killed_process(tmp_path):
    source = """
        held = hprof.start().snapshot(held=True)
        if os.fork() == 0:
            held.cancel()
            os._exit(0)
        os.wait()
        assert held.poll().status == "held"
        print(*children(), flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    pid = int(run_python(tmp_path, source, status=-9).stdout)
    wait_until(lambda: not os.path.exists(f"/proc/{pid}/exe"), "the child's end")
    assert dumps(tmp_path) == []


def test_a_held_snapshot_keeps_no_file_that_the_program_had_mapped(tmp_path):
    source = """
        import fcntl, mmap
        profiler, rows = hprof.start(), [Row() for _ in range(7)]
        with open("table", "wb+") as file:
            file.truncate(MIB)
            fcntl.flock(file, fcntl.LOCK_EX)
            with mmap.mmap(file.fileno(), 0):
                held = profiler.snapshot(reason="peak", held=True)
        with open("table") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        held.write()
        assert held.poll(wait=True).status == "complete"
    """
    run_python(tmp_path, source)
    assert rows_in(tmp_path) == 7


def test_a_held_snapshot_ends_when_the_program_ends_its_children_but_not_at_others_signals(tmp_path):
    source = """
        profiler = hprof.start()
        held = profiler.snapshot(held=True)
        os.kill(*children(), signal.SIGTERM)
        wait_until(lambda: not children())
        assert held.poll().status == "cancelled"

        held = profiler.snapshot(held=True)
        (child,) = children()
        os.system(f"kill -TERM {child}")
        wait_until(lambda: "ShdPnd:\\t0000000000004000" not in open(f"/proc/{child}/status").read())
        held.write()
        assert held.poll(wait=True).status == "complete"
    """
    run_python(tmp_path, source)


def test_waiting_for_a_held_snapshot_does_not_run_a_patched_sleep(tmp_path):
    source = """
        held = hprof.start().snapshot(held=True)
        time.sleep = lambda seconds: os._exit(9)  # gevent's runs the program's other greenlets
        held.write()
        assert held.poll(wait=True).status == "complete"
    """
    run_python(tmp_path, source)


def test_the_peak_is_followed_in_a_program_that_can_import_no_more(tmp_path):
    source = """
        profiler = start(peak="auto")
        sys.path.clear()
        rows = [Row(MIB) for _ in range(8)]
        until_next_fork(lambda: None)
    """
    assert run_python(tmp_path, source).stderr == ""


@pytest.mark.parametrize("threshold", ["60%", "99%"])
def test_held_snapshots_give_way_as_a_limit_comes_near(tmp_path, threshold):
    source = f"""
        profiler = hprof.start()
        limit = 3 * profiler.guard.usage().rss_bytes + 20 * MIB
        profiler.configure({{"oom.limit": limit, "oom.threshold": "{threshold}"}})
        held, rows = profiler.snapshot(held=True), []
        while profiler.guard.usage().rss_bytes < limit * {0.65 if threshold == "60%" else 0.85}:
            rows.append(Row(MIB))
        wait_until(lambda: held.poll().status == "cancelled")
        assert not children()
        try:
            profiler.snapshot(held=True)
        except hprof.DumpError as error:
            print(error)
    """
    assert "no room for a copy" in run_python(tmp_path, source).stdout
    assert dumps(tmp_path) == (["near_limit"] if threshold == "60%" else [])


def test_a_run_keeps_a_leak_of_one_in_a_hundred_that_is_freed_with_main(tmp_path):
    source = """
        def main():
            table, rows = [], []
            until_next_fork(lambda: table.append(b"x" * (100 * MIB)))
            until_next_fork(lambda: rows.extend(Row(MIB // 100) for _ in range(100)))

        main()
    """
    program = script(tmp_path, HELPERS + textwrap.dedent(source))
    hprof(tmp_path, "run", "--set", "sampling.interval=32KiB", program)
    assert dumps(tmp_path) == ["exit", "peak"] and rows_in(tmp_path) > 50


def test_both_an_early_spike_and_what_then_grew_until_shutdown_are_kept(tmp_path):
    source = """
        def main():
            rows = []
            until_next_fork(lambda: rows.append(Row(40 * MIB)))
            rows.clear()
            before = forks()
            while forks() == before or len(rows) < 100:
                rows.append(Row(50_000))
                time.sleep(0.02)
            until_next_fork(lambda: rows.extend(Row(50_000) for _ in range(50)))

        with start(peak="auto"):
            main()
    """
    run_python(tmp_path, source)
    assert dumps(tmp_path) == ["peak", "peak-3"]
    assert rows_in(tmp_path) == 1 and rows_in(tmp_path, "peak-3") > 75


def test_no_peak_dump_is_left_of_what_the_exit_dump_has(tmp_path):
    source = """
        start(peak="auto", at_exit=True)
        ROWS = [Row(20 * MIB)]
        wait_until(lambda: glob.glob("hprof-dumps/*.peak.hpdump"))
        until_next_fork(lambda: ROWS.append(Row(20 * MIB)))
    """
    run_python(tmp_path, source)
    assert dumps(tmp_path) == ["exit"]


def test_none_is_taken_in_a_short_run_nor_in_small_workers_nor_unless_asked(tmp_path):
    source = """
        now = [time.monotonic()]

        class Clock:
            monotonic = staticmethod(lambda: now[0])

        def look_for_a_while():
            looks = []
            cancel = profiler.every(0.03, lambda: looks.append(1))
            wait_until(lambda: len(looks) > 3)
            cancel()

        profiler = start(peak="auto")
        sys.modules["hprof_dump.process"].time = Clock  # the age of the process stands still
        rows = [Row(30 * MIB)]
        look_for_a_while()
        assert forks() == 0
        now[0] += 1000
        wait_until(forks)
        if os.fork() == 0:
            before = forks()
            now[0] += 1000
            rows.append(Row(8 * MIB))
            look_for_a_while()
            assert forks() == before
            until_next_fork(lambda: rows.append(Row(30 * MIB)))
            os._exit(0)
        assert os.wait()[1] == 0
        profiler.configure({"dump.peak": False})
        before = forks()
        rows.append(Row(30 * MIB))
        look_for_a_while()
        assert forks() == before and not children()
    """
    run_python(tmp_path, source)
    service = run_python(tmp_path, "print(hprof.current().config['dump.peak'])", env={"HPROF": 1})
    assert service.stdout == "False\n"


def test_the_faults_after_a_fork_are_charged(tmp_path):
    source = """
        from types import SimpleNamespace
        from hprof_dump.budget import Budget

        profiler, heap = hprof.start(), bytearray(b"x") * (120 * MIB)
        budget = Budget(life := SimpleNamespace(began=time.monotonic(), seconds=1000))
        budget.follow(len(heap))
        assert budget.affords_forks(1)
        held = profiler.snapshot(held=True)
        budget.charge_fork(0)
        before, began = budget.credit, time.process_time()
        heap[: 40 * MIB : 4096] = bytes(10 * 1024)
        seconds = time.process_time() - began
        budget.follow(len(heap))
        charged = before - budget.credit
        assert seconds / 20 < charged < seconds * 2 + 0.02, (charged, seconds)
        assert not budget.is_overrun_by_copies
        life.seconds = 10 * charged
        assert budget.is_overrun_by_copies and not budget.affords_forks(1)
    """
    run_python(tmp_path, source)


@pytest.mark.parametrize("has_room", [True, False])
def test_asked_for_one_dump_is_kept_from_the_peak(tmp_path, has_room):
    source = f"""
        sys.setswitchinterval = lambda seconds: os._exit(9)
        profiler = start(peak=True, at_exit=True)
        if not {has_room}:
            profiler.configure({{"oom.limit": 2 * profiler.guard.usage().rss_bytes + 40 * MIB}})
        ROWS = []
        for _ in range(4):
            until_next_fork(lambda: ROWS.append(Row(8 * MIB)))
    """
    run_python(tmp_path, source)
    assert dumps(tmp_path) == ["exit", "peak"] and rows_in(tmp_path) >= 3


def test_a_snapshot_that_could_not_be_held_uses_up_no_name(tmp_path):
    source = """
        profiler = hprof.start()
        profiler.configure({"oom.limit": profiler.guard.usage().rss_bytes * 2})
        for _ in range(3):
            try:
                profiler.snapshot(reason="peak", held=True)
            except hprof.DumpError:
                profiler.snapshot(reason="peak", sync=True)
    """
    run_python(tmp_path, source)
    assert dumps(tmp_path) == ["peak", "peak-2", "peak-3"]


def test_memory_that_stays_resident_after_the_peak_does_not_replace_its_dump(tmp_path):
    source = """
        start(peak=True)
        rows = []
        for _ in range(4):
            until_next_fork(lambda: rows.append([Row() for _ in range(25_000)]))
        few = [Row() for _ in range(4000)] + [batch[::500] for batch in rows]  # these keep every arena
        del rows
        time.sleep(0.3)
    """
    run_python(tmp_path, source)
    assert rows_in(tmp_path) >= 75_000

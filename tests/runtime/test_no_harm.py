"""The pump works beside the program without taking its finalizers, descriptors or signals."""

import sys

import pytest

from running import python

ROUNDS = """
    import gc, os, threading, time, hprof

    profiler = hprof.start()

    def on_pump(function, times=1):
        results, done = [], threading.Event()

        def turn():
            if len(results) < times:
                results.append(function())
            else:
                done.set()

        cancel = profiler.every(0.001, turn)
        assert done.wait(120)
        cancel()
        return results
"""


@pytest.mark.parametrize("threshold", [1, 700])
def test_the_programs_finalizers_run_on_its_own_thread(tmp_path, threshold):
    source = f"""
    threads = []

    class Cycle:
        def __init__(self):
            self.itself = self

        def __del__(self):
            threads.append(threading.get_ident())

    def many_objects():
        Cycle()
        return len([set() for _ in range(3000)])

    gc.set_threshold({threshold}, 1, 1)
    on_pump(many_objects, times=5)
    kept = [set() for _ in range(3000)]
    gc.collect()
    print(len(threads), set(threads) == {{threading.get_ident()}})
    """
    assert python(tmp_path, ROUNDS + source).stdout == "5 True\n"


def test_a_plugins_garbage_is_collected_though_the_program_sleeps(tmp_path):
    source = """
    def litter():
        for _ in range(20_000):
            cycle = [[]]
            cycle.append(cycle)

    on_pump(litter, times=20)
    print(gc.collect())
    """
    assert int(python(tmp_path, ROUNDS + source).stdout) < 400_000


def test_a_dump_under_way_leaves_the_lowest_descriptors_to_the_program(tmp_path):
    source = """
    def lowest():
        os.close(number := os.dup(1))
        return number

    before = lowest()
    for target in (None, "heap.hpdump", len):
        seen = set()
        profiler.snapshot(target, progress=lambda done, total: seen.add(lowest()))
        print(seen == {before})
    """
    assert python(tmp_path, ROUNDS + source).stdout == "True\n" * 3


@pytest.mark.parametrize("guard", ["true", "false"], ids=["guarded", "unguarded"])
@pytest.mark.parametrize("before_exec", [0, 300], ids=["small parent", "large parent"])
def test_measuring_a_growing_program_leaves_it_the_lowest_descriptor(tmp_path, guard, before_exec):
    """After an exec from a larger program, the high-water mark has to be read from a file as well."""
    source = f"""
    import os, sys, time

    if len(sys.argv) == 1:
        ballast = b"x" * ({before_exec} << 20)
        os.execv(sys.executable, [sys.executable, sys.argv[0], "again"])

    import hprof

    hprof.start()
    os.close(0)
    kept, numbers, began = [], set(), time.monotonic()
    while (elapsed := time.monotonic() - began) < 2:
        numbers.add(number := os.open(os.devnull, os.O_RDONLY))
        os.close(number)
        if len(kept) < elapsed * 1000:
            kept.append(b"x" * (20_000 + len(kept)))
    print(numbers)
    """
    assert python(tmp_path, source, env={"HPROF_OOM_ENABLED": guard}).stdout == "{0}\n"


def test_a_process_that_a_plugin_starts_blocks_only_what_the_program_does(tmp_path):
    source = """
    import signal, subprocess
    signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR1])
    show = ["grep", "SigBlk", "/proc/self/status"]

    def start_processes():
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [])
        subprocess.run(show)
        os.waitpid(os.posix_spawnp("grep", show, os.environ), 0)
        thread = threading.Thread(target=subprocess.run, args=[show])
        thread.start()
        thread.join()
        if (child := os.fork()) == 0:
            os.execvp("grep", show)
        os.waitpid(child, 0)
        return signal.SIGTERM in before and signal.pthread_sigmask(signal.SIG_BLOCK, []) == before

    assert on_pump(start_processes) == [True]
    """
    masks = [int(line.split()[1], 16) for line in python(tmp_path, ROUNDS + source).stdout.splitlines()]
    assert masks == [0x200, 0x200, 0x200, 0]


def test_a_mask_like_that_of_hprofs_threads_is_still_the_programs(tmp_path):
    source = """
    import signal, subprocess
    faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
    show = ["grep", "SigBlk", "/proc/self/status"]

    def start_processes():
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - faults)
        subprocess.run(show)
        if (child := os.fork()) == 0:
            os.execvp("grep", show)
        os.waitpid(child, 0)

    thread = threading.Thread(target=start_processes)
    thread.start()
    thread.join()
    """
    alone = python(tmp_path, "    import os, threading" + source).stdout
    assert python(tmp_path, ROUNDS + source).stdout == alone and alone.count("ffff") >= 2


@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_under_an_rlimit_the_programs_threads_still_get_arenas_of_their_own(tmp_path, limit):
    source = f"""
    import ctypes, resource
    resource.setrlimit(resource.{limit}, (8 << 30, 8 << 30))
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_size_t

    def has_own_arena():  # malloc marks such a block in the word before it
        return bool(ctypes.c_size_t.from_address(libc.malloc(5000) - 8).value & 4)
    """
    rest = """
    for _ in range(3):  # each fork ends hprof's threads, and resets glibc's books in the child
        on_pump(lambda: libc.malloc(ctypes.c_size_t(1 << 32)))
        if child := os.fork():
            os._exit(os.waitpid(child, 0)[1] != 0)
    print(*on_pump(has_own_arena))
    thread = threading.Thread(target=lambda: print(has_own_arena()))
    thread.start()
    thread.join()
    """
    pump, program = python(tmp_path, source + ROUNDS + rest).stdout.split()
    assert program == "True" and (pump == "False" or limit == "RLIMIT_DATA")  # that counts no reserved space


def test_dumps_on_a_timer_import_nothing_behind_the_programs_back(tmp_path):
    source = """
    import sys, time, hprof

    class Waiter:
        dumps = 0

        @hprof.hookimpl
        def hprof_dump_written(self):
            Waiter.dumps += 1

    hprof.start({"dump.every": "300ms"}).add_plugin(Waiter)
    before = set(sys.modules)
    while Waiter.dumps < 2:
        time.sleep(0.01)
    print(set(sys.modules) - before)
    """
    assert python(tmp_path, source).stdout == "set()\n"


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="3.13 no longer exports _PyMem_SetDefaultAllocator")
def test_no_round_begins_while_cpython_has_swapped_the_raw_allocator(tmp_path):
    source = """
    import ctypes, sys
    api, saved = ctypes.pythonapi, (ctypes.c_void_p * 5)()
    swap, restore = api._PyMem_SetDefaultAllocator, api.PyMem_SetAllocator
    sleep = ctypes.PyDLL(None).usleep
    sys.setswitchinterval(10)
    profiler.every(0.05, int)
    swap(0, saved), sleep(100_000), restore(0, saved)
    print(on_pump(int, times=2))
    """
    assert python(tmp_path, ROUNDS + source, env={"PYTHONMALLOC": "debug"}).stdout == "[0, 0]\n"


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="3.13 no longer exports _PyMem_SetDefaultAllocator")
def test_a_round_may_end_just_as_cpython_swaps_the_raw_allocator(tmp_path):
    source = """
    import ctypes
    api, saved = ctypes.pythonapi, (ctypes.c_void_p * 5)()
    swap, restore = api._PyMem_SetDefaultAllocator, api.PyMem_SetAllocator
    sleep = ctypes.PyDLL(None).usleep
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # so that this thread runs as soon as it can
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    profiler.every(0.001, lambda: os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0)) or sleep(200))
    for _ in range(200):
        time.sleep(0.0001)
        swap(0, saved), sleep(1000), restore(0, saved)
    print("survived")
    """
    assert python(tmp_path, ROUNDS + source, env={"PYTHONMALLOC": "debug"}).stdout == "survived\n"


def test_a_child_may_take_the_lowest_descriptors_while_the_watcher_opens_its_files(tmp_path):
    source = """
        import os, time
        reader, _ = os.pipe()
        for turn in range(36):
            watcher_begins = time.monotonic() + 0.02
            if os.fork() == 0:
                time.sleep(max(watcher_begins + (turn % 12 - 2) * 0.0002 - time.monotonic(), 0))
                for number in range(256):
                    try:
                        os.fstat(number)
                    except OSError:
                        os.dup2(reader, number)
                os._exit(0)
            assert os.wait()[1] == 0
    """
    python(tmp_path, source, env={"HPROF": 1})

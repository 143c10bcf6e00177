"""What the stress programs share: work with known results, and a seeded meddler that drives hprof."""

import contextlib
import ctypes
import faulthandler
import gc
import itertools
import json
import os
import random
import sys
import threading
import time
import warnings
import zlib

import hprof

SEED = int(os.environ["STRESS_SEED"])
TURNS = int(os.environ["STRESS_TURNS"])
FOLDER = os.getcwd()
unlocked = ctypes.CDLL(os.environ["STRESS_LIBRARY"])
warnings.filterwarnings("ignore", "This process .*is multi-threaded")
faulthandler.enable()

SETTINGS = {
    "sampling.enabled": [True, True, False],
    "sampling.interval": [256, "4KiB", "32KiB", "512KiB"],
    "sampling.stack_depth": [1, 16, 128],
    "sampling.native": [True, True, False],
    "tracking.enabled": [True, False, False],
    "tracking.trace_allocations": [True, False],
    "stacks.enabled": [True, False],
    "stacks.interval": ["1ms", "10ms"],
    "oom.enabled": [True, False],
    "plugins.disable": [[], [], ["sampling"], ["spaces", "oom"]],
}


class Marker:
    pass


MARKERS = [Marker() for _ in range(1000)]
_dump_numbers = itertools.count()


def work(seed):
    """Its result depends on `seed` alone, and it keeps nothing."""
    chance = random.Random(seed)
    rows = [{"id": n, "text": "x" * chance.randrange(900), "at": (n / 7, [n])} for n in range(60)]
    rows = json.loads(zlib.decompress(zlib.compress(json.dumps(rows).encode(), 1)))
    ring = [rows]
    ring.append(ring)
    grown = bytearray()
    for row in sorted(rows, key=lambda row: row["text"]):
        grown += row["text"].encode() + repr(row["at"]).encode()
    return zlib.crc32(grown) + eval(f"sum(n * {seed} for n in range(50))")


RESULTS = [work(seed) for seed in range(8)]


def with_the_gil(turn):
    assert work(turn % 8) == RESULTS[turn % 8]


def without_the_gil(turn):
    assert unlocked.shuffle(turn, 300, 3) == 0


def on_new_threads(turn):
    assert unlocked.shuffle_on_a_new_thread(turn) == 0
    thread = threading.Thread(target=with_the_gil, args=(turn,))
    thread.start()
    thread.join()


@contextlib.contextmanager
def beside(*jobs):
    """Repeat each job on a thread. A failure goes to stderr, which the tests require to be empty."""
    done = threading.Event()

    def repeat(job):
        for turn in itertools.count():
            job(turn)
            if done.wait(0.002):
                return

    sys.setswitchinterval(2e-4)
    threads = [threading.Thread(target=repeat, args=(job,)) for job in jobs]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


class Listener:
    @hprof.hookimpl
    def hprof_move(self, events):
        assert [event.seq for event in events[:50]] == sorted(event.seq for event in events[:50])

    @hprof.hookimpl
    def hprof_code(self, events): ...

    @hprof.hookimpl
    def hprof_gc_epilogue(self, event): ...


def snapshot(**options):
    hprof.snapshot(f"{FOLDER}/{os.getpid()}-{next(_dump_numbers)}.hpdump", **options)


def meddle_once(chance):
    settings = {key: chance.choice(values) for key, values in SETTINGS.items() if chance.random() < 0.5}
    profiler = hprof.start(settings)
    action = chance.randrange(12)
    if action < 3:
        profiler.stop()
    elif action == 3:
        snapshot(sync=chance.random() < 0.5)
    elif action == 4:
        assert all(0 <= site.live_bytes < 1 << 32 for site in profiler.sampler.sites())
    elif action == 5:
        name = profiler.add_plugin(Listener(), f"listener{chance.getrandbits(32)}")
        time.sleep(0.001)
        profiler.remove_plugin(name)
    elif action == 6:
        profiler.stack_sampler.sample()
    elif action == 7:
        gc.collect(1)


def meddle(between=with_the_gil, turns=TURNS, seed=SEED):
    chance = random.Random(seed)
    for turn in range(turns):
        meddle_once(chance)
        between(turn)


def hoard():
    return [bytes(100_000) for _ in range(200)]


def finish():
    """After all that, the running profiler must still be right."""
    settings = {key: values[0] for key, values in SETTINGS.items()}
    calm = {"sampling.interval": "32KiB", "sampling.stack_depth": 128, "tracking.enabled": False}
    hprof.start(settings | calm | {"stacks.enabled": False})
    kept = hoard()
    hprof.snapshot(f"{FOLDER}/last.hpdump", full_gc=True)
    print("finished", len(kept))

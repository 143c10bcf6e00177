"""Leaves much freed memory in one allocator: `fragments.py SCENE [WORD...]`. Prints its anonymous RSS.

The words `malloc_trim` and `preallocate` apply those remedies. The others add something beside the scene.
"""

import ctypes
import sys
import threading
import time

import hprof

MIB = 1 << 20
SCENE, *WORDS = sys.argv[1:]
KEPT = []


def in_threads(work, count, at_once=False):
    """Every thread stays, or the next would take over its arena."""
    done, together = threading.Semaphore(0), threading.Barrier(count if at_once else 1)

    def serve():
        work(together.wait)
        done.release()
        threading.Event().wait()

    for _ in range(count):
        threading.Thread(target=serve, daemon=True).start()
        if not at_once:
            done.acquire()
    for _ in range(count * at_once):
        done.acquire()


def export(wait):
    pages = [b"p" * (30_000 + number) for number in range(250)]
    wait()
    KEPT.append(str(len(pages)).ljust(40_000))


def resize(wait):
    """Once glibc has unmapped one large block, it keeps twice as much at the end of each heap.

    A heap that all threads share may keep two of these, if another thread allocates behind the first.
    """
    return len(b"p" * (7 * MIB + len(KEPT)))


def mix(count, temporary_size, every, kept_size):
    if "preallocate" in WORDS:
        KEPT.extend(b"k" * kept_size for _ in range(0, count, every))
    temporaries = [None] * count
    for number in range(count):
        temporaries[number] = b"t" * temporary_size
        if number % every == 0 and "preallocate" not in WORDS:
            KEPT.append(b"k" * kept_size)


def tops():
    len(b"p" * (9 * MIB + len(KEPT)))
    in_threads(resize, 8)


def leak():
    for _ in range(100):
        LEAKED.append(bytearray(120_000))
        time.sleep(0.01)


SCENES = {
    "arenas": lambda: in_threads(export, 8),
    "crowd": lambda: in_threads(export, 8, at_once=True),
    "tops": tops,
    "holes": lambda: mix(1500, 40_000, 1, 1000),
    "pools": lambda: mix(230_000, 200, 100, 200),
}
LEAKED = []
if "baseline" in WORDS:
    TABLE = bytearray(b"b") * (100 * MIB)
    time.sleep(0.5)
if "limit" in WORDS:
    profiler = hprof.current()
    profiler.configure({"oom.limit": profiler.guard.usage().rss_bytes + 80 * MIB, "oom.action": "exit"})
    in_threads(export, 40)
SCENES[SCENE]()
if "leak" in WORDS:
    leak()
if "malloc_trim" in WORDS:
    ctypes.CDLL(None).malloc_trim(0)
with open("/proc/self/status") as status:
    print(next(int(line.split()[1]) * 1024 for line in status if line.startswith("RssAnon")))

"""Makes new stacks, code objects, threads and children for SECONDS, and keeps none of them until the end.

Prints, as JSON, readings of what the process uses, and whether a leak that begins at the very end is named.
"""

import contextlib
import json
import os
import random
import sys
import threading
import time
from collections.abc import Callable

ROUNDS = 90_000
READINGS = 300
MIB = 1 << 20
PADDING = "x" * 240  # long names fill hprof's table of them early in the run


def wander(turns: int, depth: int, leaf: Callable[[], object]) -> object:
    if depth == 0:
        return leaf()
    if turns & 1:
        return wander(turns >> 1, depth - 1, leaf)
    return wander(turns >> 1, depth - 1, leaf)


def one_round(number: int, turns: int) -> None:
    name = f"made_{number}_{PADDING}"
    scope: dict[str, Callable[[], object]] = {}
    exec(compile(f"def {name}(): return bytes({2 * MIB})", f"<{name}>", "exec"), scope)
    wander(turns, 48, scope.pop(name))


def short_child() -> None:
    if (pid := os.fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)


def reading() -> dict[str, float]:
    with open("/proc/self/status") as lines:
        status = dict(line.split(":", 1) for line in lines)
    disk = 0
    with contextlib.suppress(FileNotFoundError):
        for entry in os.scandir("hprof-dumps"):
            with contextlib.suppress(FileNotFoundError):
                disk += entry.stat().st_size
    return {
        "rss": int(status["VmRSS"].split()[0]) / 1024,
        "address space": int(status["VmSize"].split()[0]) / 1024,
        "disk": disk / MIB,
        "descriptors": len(os.listdir("/proc/self/fd")),
    }


def late_leak() -> bytes:
    return bytes(MIB)


def listen_to_everything() -> None:
    import hprof

    class Listener:
        @hprof.hookimpl
        def hprof_code(self, events: object) -> None: ...

        @hprof.hookimpl
        def hprof_slices(self, slices: object) -> None: ...

        @hprof.hookimpl
        def hprof_gc_epilogue(self, event: object) -> None: ...

    class Sampled(Listener):
        @hprof.hookimpl
        def hprof_allocation(self, events: object) -> None: ...

        @hprof.hookimpl
        def hprof_free(self, events: object) -> None: ...

    profiler = hprof.start()
    profiler.add_plugin(Listener() if profiler.tracker.running else Sampled())


def named_share_of_a_late_leak() -> float:
    import hprof

    kept = [late_leak() for _ in range(200)]
    named = sum(
        each.size * each.weight for each in hprof.start().sampler.samples(kind="object", function="late_leak")
    )
    return named / (len(kept) * MIB)


def main(seconds: float, *flags: str) -> None:
    if "listen" in flags:
        listen_to_everything()
    for _ in range(16):  # each is a stack sample at every interval
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    chance, readings, began = random.Random(0), [], time.monotonic()
    for number in range(ROUNDS):
        if number % 8:
            one_round(number, chance.getrandbits(48))
        else:
            thread = threading.Thread(target=one_round, args=(number, chance.getrandbits(48)))
            thread.start()
            thread.join()
            time.sleep(max(0, began + seconds * number / ROUNDS - time.monotonic()))
        if number % (ROUNDS // READINGS) == 0:
            readings.append(reading())
            short_child()
    named = named_share_of_a_late_leak() if "hprof" in sys.modules else None
    print(json.dumps({"readings": readings, "named": named}))


if __name__ == "__main__":
    main(float(sys.argv[1]), *sys.argv[2:])

"""Allocates at the end of random chains of C calls, and compares each sample's frames with the true ones.

Usage: call_chains.py SEED COUNT. A chain is an array of steps, and each step's function calls the next one's.
"""

import ctypes
import os
import platform
import random
import subprocess
import sys
from pathlib import Path

import hprof

NO_TABLES = "-O2 -fno-asynchronous-unwind-tables -fno-unwind-tables"
BUILDS = [
    "-O0",
    "-O2 -fomit-frame-pointer",
    "-O2 -fno-omit-frame-pointer",
    "-Os -fstack-protector-all",
    "-O3 -fstack-clash-protection",
    NO_TABLES,
]
LOCALS = [
    "volatile char a[{fixed}];",
    "volatile char a[at->size];",
    "volatile char *a = __builtin_alloca(at->size);",
    "_Alignas(64) volatile char a[{fixed}];",
    "_Alignas(64) volatile char b[8]; volatile char a[at->size]; escape(b);",
]
CALLS = [
    "at[1].link(at + 1);",
    "if (escape(a) == 1) return; at[1].link(at + 1);",  # a way out before the call, to be remembered
    "long x = escape(a), y = escape(a), z = escape(a); at[1].link(at + 1); a[0] = x + y * z;",
    "((void (*)(step *, ...))at[1].link)(at + 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10);",  # arguments on the stack
]
SWITCHES = {
    "to_coroutine": "in_coroutine",
    "to_thread": "in_thread",
    "to_handler": "in_handler",
    "to_handler_stack": "in_handler",
}
MISLEADING = []
if platform.machine() == "x86_64":
    SWITCHES["to_other_stack"] = "on_other_stack"
    MISLEADING = ["false_frame_pointer", "untold_push"]
SPARE_STACK = 4096  # all that is left for malloc and hprof at the end of a chain
SWITCH_STACK = 20_000  # for a signal's frame, or to start a thread

seed, count = map(int, sys.argv[1:])
chance = random.Random(seed)
addresses, fixed_sizes, ends_the_trace = {}, {}, {*SWITCHES.values(), *MISLEADING}


def load(source, flags, names):
    command = [os.environ.get("CC", "cc"), "-shared", "-fPIC", "-pthread", "-Wl,-z,now", *flags.split()]
    subprocess.run([*command, source, "-o", target := f"./lib{len(addresses)}.so"], check=True)
    library = ctypes.CDLL(target)
    addresses.update({name: ctypes.cast(library[name], ctypes.c_void_p).value for name in names})


def build_links(flags):
    lines = [
        "typedef struct step { void (*link)(struct step *); unsigned long size; } step;",
        "long escape(volatile char *a) { return a[0] = 0; }",
    ]
    names = []
    for local, call in ((local, call) for local in LOCALS for call in CALLS):
        names.append(name := f"link_{len(fixed_sizes)}")
        fixed_sizes[name] = chance.choice([8, 200, 5000, 20_000])
        local = local.format(fixed=fixed_sizes[name])
        lines.append(f"void {name}(step *at) {{ {local} escape(a); {call} escape(a); }}")
    Path("links.c").write_text("\n".join(lines))
    load("links.c", flags, names)
    ends_the_trace.update(names if flags == NO_TABLES else [])


def random_chain(block_size):
    """Its steps, and the functions that are on the last stack, both from the innermost one out."""
    steps, frames, needed = [("allocate", block_size)], ["allocate"], SPARE_STACK
    for _ in range(chance.randint(1, 12)):
        kind = chance.random()
        if kind < 0.08:
            name = chance.choice(list(SWITCHES))
            if name == "to_handler_stack" and name in dict(steps):  # a thread has only one
                continue
            size = (needed + 256 + SWITCH_STACK * (name == "to_handler_stack") + 15) // 16 * 16
            needed = SWITCH_STACK + needed * (name == "to_handler")
            frames.append(SWITCHES[name])
        elif kind < 0.12 and MISLEADING:
            name = chance.choice(MISLEADING)
            size = chance.choice([0, 1, 2**64 - 8, 2**47 - 16, chance.getrandbits(64), addresses["allocate"]])
            needed += 16
            frames.append(name)
        else:
            name, size = chance.choice(list(fixed_sizes)), chance.randint(1, 2 ** chance.randint(1, 14))
            needed += max(fixed_sizes[name], size) + 384
            frames.append(name)
        steps.append((name, size))
    return steps, frames


def check(steps, frames, sample):
    found = [frame for frame in sample.stack if frame.native]
    end = next((n + 1 for n, name in enumerate(frames) if name in ends_the_trace), None)
    expected = frames[:end]
    assert [frame.function for frame in found[: len(expected)]] == expected, (steps, found)
    beyond = found[len(expected) :]
    if end is None:
        assert beyond and all("ffi" in frame.file or "ctypes" in frame.file for frame in beyond), (
            steps,
            found,
        )
    elif expected[-1] == "in_thread":
        assert beyond and all("/libc." in frame.file or "pthread" in frame.file for frame in beyond), found
    else:
        assert not beyond, (steps, found)


def run_batch(size):
    chains = {}
    with hprof.start({"sampling.interval": 1, "oom.enabled": False}) as profiler:
        for _ in range(size):
            steps, frames = random_chain(chance.randint(64, 4096))
            words = [word for name, size in reversed(steps) for word in (addresses[name], size)]
            array = (ctypes.c_uint64 * len(words))(*words)
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(words[0])(array)
            chains[array[-1]] = steps, frames
        samples = {sample.address: sample for sample in profiler.sampler.samples(kind="native")}
        assert profiler.counters()["native.stacks_failed"] == 0
    for block, (steps, frames) in chains.items():
        check(steps, frames, samples[block])
    return len(chains)


for each in BUILDS:
    build_links(each)
load(Path(__file__).with_name("stack_switches.c"), "-O0", ["allocate", *SWITCHES, *MISLEADING])
print(sum(run_batch(min(1000, count - done)) for done in range(0, count, 1000)), "chains")

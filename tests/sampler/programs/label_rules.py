"""Prints the labels that an allocation gets in each of many situations."""

import asyncio
import contextvars
import ctypes
import inspect
import itertools
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import hprof
from hprof import label

FOUND = {}
SIZES = itertools.count(1 << 20, 4096)
libc = ctypes.CDLL(None)
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]


def sampled(size):
    (sample,) = (each for each in profiler.sampler.samples() if size <= each.size < size + 4096)
    return " ".join(f"{key}={value}" for key, value in sample.labels)


def note(name):
    block = bytearray(size := next(SIZES))
    FOUND.setdefault(name, []).append(sampled(size))
    del block


with label(early=1):
    profiler = hprof.start({"sampling.interval": "16KiB"})
    note("before the start")

with label(a="1", b="2"):
    with label(b="3", c=4):
        note("nested")
    note("nested")
note("nested")

with label(a="native"):
    address = libc.malloc(size := next(SIZES))  # ctypes lets go of the GIL
FOUND["native"] = [sampled(size)]
libc.free(address)


def among_many_variables():
    for number in range(2000):
        contextvars.ContextVar(str(number)).set(number)
    with label(a="crowded"):
        copy = contextvars.copy_context()
        note("many variables")
    note("many variables")
    copy.run(note, "many variables")


contextvars.copy_context().run(among_many_variables)

with label(a="thread"), ThreadPoolExecutor(1) as pool:
    (thread := threading.Thread(target=note, args=["threads"])).start()
    thread.join()
    pool.submit(note, "threads").result()
    pool.submit(contextvars.copy_context().run, note, "threads").result()

SHARED = label(a="shared")


async def turn(name):
    with SHARED, label(b=name):
        await asyncio.sleep(0)
        note("tasks")
        await asyncio.sleep(0)


async def outlive():
    await asyncio.sleep(0)
    await asyncio.to_thread(note, "tasks")


@label(a="coroutine")
async def coroutine():
    await asyncio.sleep(0)
    note("async")


@label(a="stream")
async def stream():
    try:
        note("async")
        yield
        yield
    finally:
        await asyncio.sleep(0)
        note("async")


async def main():
    await asyncio.gather(turn("x"), turn("y"))
    with label(a="ended"):
        task = asyncio.create_task(outlive())
    with label(a="later"):
        await task
    await coroutine()
    FOUND["kept open"] = unfinished = stream()
    await anext(unfinished)
    note("async")


asyncio.run(main())  # which closes the stream
del FOUND["kept open"]


@label(a="generator")
def generator():
    with label(b="inside"):
        sent = yield
        note("generator")
    try:
        yield sent
    except KeyError:
        note("generator")
    return "result"


def delegate():
    result = yield from generator()
    FOUND["generator"].append(result)
    yield


steps = delegate()
next(steps)
note("generator")
FOUND["generator"].append(steps.send("sent"))
steps.throw(KeyError())


class Shop:
    @label(a="method")
    @classmethod
    def quote(cls, depth: int):
        return cls.quote(depth - 1) if depth else note("recursion")


with label(b="outer"):
    Shop.quote(200)
    note("recursion")


def alternate(depth):
    with label(a=depth % 2):
        return alternate(depth - 1) if depth else note("too deep")


with label(b="outer"):
    alternate(300)
note("too deep")

with label(a="here"):
    elsewhere = label(a="elsewhere")
    contextvars.copy_context().run(elsewhere.__enter__)
    elsewhere.__exit__(None, None, None)
    note("left in another context")

FOUND["kinds"] = [
    inspect.iscoroutinefunction(coroutine),
    inspect.isasyncgenfunction(stream),
    inspect.isgeneratorfunction(generator),
    str(inspect.signature(Shop.quote)),
]

with label(a="x\0\n\ud800é"), label(b="y" * 5000):
    note("odd text")

with label(a="tracked"):
    profiler.tracker.start()
    small = [object() for _ in range(100)]
    FOUND["tracked"] = [
        sum(each.size <= 32 for each in profiler.sampler.samples(labels={"a": "tracked"})) >= 100
    ]
    profiler.tracker.stop()

for user, page in itertools.product(range(1500), "abcd"):
    with label(page=page), label(user=user):
        pass
with label(page="new"), label(user=7):
    note("too many")
with label(user=1499):
    note("too many")
for number in range(100):
    label(**{f"key{number}": 1})
with label(one_more="key"):
    note("too many")

FOUND["threads inherit"] = [bool(getattr(sys.flags, "thread_inherit_context", False))]
print(json.dumps(FOUND))

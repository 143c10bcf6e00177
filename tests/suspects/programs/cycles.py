"""Leaks in each way that is named on the command line, takes a snapshot, and then waits to be told of cuts.

A line of input has names from the report. The answer is how many bytes of payload cutting it has freed.
"""

import ctypes
import gc
import sys
import types

import hiding

import hprof

FIELD, BOX, POOLED_BOX, VECTOR, CHAIN, INSIDE, ARENA, DANGLING, BORROWED = range(9)
COUNT, SIZE = 200, 30_000
KEPT, INDEX, freed = [], hiding.Plain(BORROWED, None), []


class Payload(bytearray):
    def __del__(self):
        freed.append(len(self))


class Job:
    def __init__(self):
        self.payload = Payload(SIZE)

    def done(self):
        pass


def job(kind):
    """Each way has a class of its own, by which the test tells their suspects apart."""
    if kind not in globals():
        globals()[kind] = type(kind, (Job,), {})
    return globals()[kind]()


def held(way, holder=hiding.Plain):
    def leak(name):
        made = job(name)
        made.holder = holder(way, made.done)

    return leak


def member(name):
    made = job(name)
    made.holder = hiding.Plain(FIELD, None)
    made.holder.member = made


def nested(name):
    """The inner holder and the tuple are known to nobody but the outer holder."""
    made = job(name)
    made.holder = hiding.Plain(BOX, (hiding.Plain(BOX, made),))


def twice(name):
    made = job(name)
    made.holder = hiding.Plain(INSIDE, made)
    made.spare = made.holder.share()


def closure(name):
    def on_event():
        return holder, made

    made, holder = job(name), hiding.Plain(BOX, on_event)


def untracked(name):
    """Before Python 3.14, the collector tracks no part of this cycle."""
    record = {"payload": bytes(SIZE)}
    record["holder"] = hiding.Plain(BOX, record)


def leak_a_reference(name, way):
    made = job(name)
    made.holder = hiding.Plain(way, made)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(made))
    return made


def dangling(name):
    made = job(name)
    made.holder = hiding.Plain(DANGLING, made)


def borrowed(name):
    """A few healthy ones show that the field holds no count."""
    leak_a_reference(name, BORROWED)
    if len(KEPT) < 3:
        KEPT.append(job(name))
        KEPT[-1].holder = hiding.Plain(BORROWED, KEPT[-1])


def also_leaked(name):
    leak_a_reference(name, BOX)


def registered(name):
    """It is a cycle, but cutting it would free nothing."""
    made = job(name)
    made.holder = hiding.Plain(INSIDE, made)
    KEPT.append(made.holder.share())


def indexed(name):
    made = job(name)
    made.holder = hiding.Plain(BOX, made)
    INDEX.index(made.holder)


def far_sighted(name):
    """Thousands of holders, each with a pointer to the items of one long list."""
    if not hasattr(far_sighted, "items"):
        far_sighted.items = [str(number) for number in range(50_000)]
    items = ctypes.c_void_p.from_address(id(far_sighted.items) + object.__basicsize__ + 8).value
    made = job(name)
    made.me, made.holders = made, [hiding.Plain(BORROWED, None) for _ in range(40)]
    for holder in made.holders:
        ctypes.c_void_p.from_address(id(holder) + hiding.Plain.__basicsize__ - 8).value = items


def collectable(name):
    made = job(name)
    made.me, made.holder = made, hiding.Plain(BORROWED, made)


WAYS = {
    "NoGc": held(FIELD),
    "LeftOut": held(FIELD, hiding.Tracked),
    "Box": held(BOX),
    "PooledBox": held(POOLED_BOX),
    "Vector": held(VECTOR, hiding.Tracked),
    "Chain": held(CHAIN),
    "Inside": held(INSIDE),
    "Arena": held(ARENA),
    "Indexed": indexed,
    "Member": member,
    "Nested": nested,
    "Twice": twice,
    "Closure": closure,
    "Untracked": untracked,
    "Dangling": dangling,
    "Borrowed": borrowed,
    "AlsoLeaked": also_leaked,
    "Registered": registered,
    "FarSighted": far_sighted,
    "Collectable": collectable,
}


def cut(name):
    owner, _, attribute = name.rpartition(".")
    if name == "KEPT":
        KEPT.clear()
    for each in gc.get_objects():
        if type(each).__name__ == owner:
            setattr(each, attribute, None)
        elif isinstance(each, types.FunctionType) and each.__qualname__.replace(".<locals>", "") == owner:
            del each.__closure__[each.__code__.co_freevars.index(attribute)].cell_contents


gc.disable()
with hprof.start({"sampling.interval": "32KiB"}):
    for name in sys.argv[1:]:
        for _ in range(COUNT):
            WAYS[name](name)
    hprof.snapshot("heap.hpdump")
print(flush=True)
for line in sys.stdin:
    gc.collect()
    freed.clear()
    for name in line.split():
        cut(name)
    gc.collect()
    print(sum(freed), flush=True)

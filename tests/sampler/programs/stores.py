"""Fills containers in many ways, and dumps them. Usage: stores.py PATH.

A line that ends in `# stores NAME` is the one that stores into the global NAME. With `# may store`,
it is as right to name no line.
"""

import asyncio
import collections
import copy
import functools
import heapq
import itertools
import json
import logging
import os
import pickle
import queue
import sys
import threading
import weakref

import hprof

COUNT = 700
_numbers = itertools.count(10**6)


def item(size=2000):
    return f"{next(_numbers)}".ljust(size)


def items():
    return [item() for _ in range(COUNT)]


class Owner:
    def __init__(self):
        self.text, self.me = item(), self


class Table(dict):
    pass


def fill(store, count=COUNT):
    for n in range(count):
        store(n)


DICT, TEXT_KEYS, SUBCLASS, UPDATED, SET, LIST, HEAP, ADDED_TO = {}, {}, Table(), {}, set(), [], [], []
DEFAULT, ORDERED, COUNTER = collections.defaultdict(list), collections.OrderedDict(), collections.Counter()
DEQUE, LEFT, SLIDING = collections.deque(), collections.deque(), collections.deque()
QUEUE, SIMPLE, PRIORITY, TASKS = queue.Queue(), queue.SimpleQueue(), queue.PriorityQueue(), asyncio.Queue()
WEAK = weakref.WeakKeyDictionary()
CACHED = functools.cache(lambda n: item())
BOUNDED = functools.lru_cache(5000)(lambda n: item())


def handle(n):
    global ADDED_TO
    DICT[n] = item()  # stores DICT
    TEXT_KEYS[str(n)] = item()  # stores TEXT_KEYS
    SUBCLASS.setdefault(n, item())  # stores SUBCLASS
    UPDATED.update({n: item()})  # stores UPDATED
    SET.add(item())  # stores SET
    LIST.append(item())  # stores LIST
    heapq.heappush(HEAP, item())  # stores HEAP
    ADDED_TO += [item()]  # stores ADDED_TO
    DEFAULT[n].append(item())  # stores DEFAULT
    ORDERED[n] = item()  # stores ORDERED
    COUNTER[item()] += 1  # stores COUNTER
    DEQUE.append(item())  # stores DEQUE
    LEFT.appendleft(item())  # stores LEFT
    SLIDING.extend((item(), item()))  # stores SLIDING
    SLIDING.popleft()
    QUEUE.put(item())  # stores QUEUE
    SIMPLE.put(item())  # stores SIMPLE
    PRIORITY.put(item())  # stores PRIORITY
    TASKS.put_nowait(item())  # stores TASKS
    owner = Owner()
    WEAK[owner] = owner  # stores WEAK
    CACHED(n)  # stores CACHED
    BOUNDED(n)  # stores BOUNDED
    logging.getLogger(item())  # stores loggerDict


fill(handle)

# One call builds each of these.
COPIED = {n: item() for n in range(COUNT)}.copy()
LISTED = [item() for _ in range(COUNT)]
MAPPED = {n: item() for n in range(COUNT)}
GATHERED = {item() for _ in range(COUNT)}
SORTED = sorted(item() for _ in range(COUNT))
DRAINED = list(item() for _ in range(COUNT))  # noqa: C400
PAIRED = dict(enumerate(items()))
UNIQUE = set(items())
QUEUED = collections.deque(items())
JOINED = [*items()[:300], *items()[:300], *items()[:300]]
UNPICKLED = pickle.loads(pickle.dumps(dict(enumerate(items()))))
PARSED = json.loads(json.dumps(items()))
DEEP = copy.deepcopy({n: item() for n in range(COUNT)})


# Each step makes a new container, perhaps where the last but one was.
def rebuild(n):
    global REBUILT, MERGED, APPENDED_TO_COPY
    REBUILT = REBUILT + [item()]  # noqa: RUF005
    MERGED = {**MERGED, n: item()}
    APPENDED_TO_COPY = list(APPENDED_TO_COPY)
    APPENDED_TO_COPY.append(item())


REBUILT, MERGED, APPENDED_TO_COPY = [], {}, []
fill(rebuild)


def build_and_drop():
    table = {}
    for n in range(COUNT):
        table[n] = None
    return len(table)


for _ in range(20):  # the later ones are not followed, but have the addresses of those that were
    build_and_drop()
    REUSED = None
    REUSED = {n: item() for n in range(COUNT)}


def load(n):
    LOADED[n] = item(200)
    OVERWRITTEN[n] = None
    OUTGROWN.append(item(10))
    WEIGHTY.append(item())


def leak(n):
    LOADED[-n] = item(4000)  # too few to resize it
    OVERWRITTEN[n] = item(4000)
    OUTGROWN.extend((item(), item()))  # stores OUTGROWN
    WEIGHTY.extend((None, None))


LOADED, OVERWRITTEN, OUTGROWN, WEIGHTY = {}, {}, [], []
fill(load)
fill(leak, 500)


def take_turns(n):
    if n // 64 % 2:
        SHARED.append(item())
    else:
        SHARED.append(item(2001))


SHARED = collections.deque()
fill(take_turns)


def log(n):
    MOSTLY_SMALL.append((n, "ok"))
    MOSTLY_NONE[n] = None
    if n % 101 == 100:
        MOSTLY_SMALL.append(item(100_000))  # may store MOSTLY_SMALL
        MOSTLY_NONE[-n] = item(100_000)  # may store MOSTLY_NONE


MOSTLY_SMALL, MOSTLY_NONE = [], {}
fill(log, 1500)


def pass_through():
    for key in range(-1, -300, -1):
        BUSY[key] = None
        del BUSY[key]


BUSY = {}
for number in range(COUNT // 2):
    pass_through()
    BUSY[number] = item(4000)  # may store BUSY


def churn(n):
    text = item()
    CHURNED[n] = text  # stores CHURNED
    if n % 4:
        del CHURNED[n]


CHURNED = {}
fill(churn, 4 * COUNT)


def add(n):
    POPPED.append(item())  # may store POPPED
    SUBTRACTED.add(item())  # may store SUBTRACTED
    CLEARED[n] = None


POPPED, SUBTRACTED, CLEARED = [], set(), {}
fill(add, 5 * COUNT)
while len(POPPED) > COUNT:
    POPPED.pop()
    SUBTRACTED.difference_update([next(iter(SUBTRACTED))])
CLEARED.clear()
CLEARED.update({n: item() for n in range(COUNT)})


def nest(n):
    if n % 50 not in HISTORIES:
        HISTORIES[n % 50] = []
    HISTORIES[n % 50].append(item(100))  # stores HISTORIES


def make_row(n):
    row = []
    for _ in range(200):
        row.append(item(100))
    return row


HISTORIES = {}
fill(nest, 50 * 400)
ROWS = [make_row(n) for n in range(50)]


def work(n):
    THREADED[n] = item()  # stores THREADED


def inherit(n):
    FORKED.append(item())  # stores FORKED


THREADED, FORKED = {}, []
threads = [threading.Thread(target=fill, args=(lambda n, k=k: work((n, k)), COUNT // 4)) for k in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
fill(inherit, COUNT - 10)
if os.fork() == 0:
    fill(inherit, 10)
    hprof.snapshot(sys.argv[1])
    os._exit(0)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))

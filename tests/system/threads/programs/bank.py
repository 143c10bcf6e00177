"""Eight threads keep changing shared containers, and snapshots are taken meanwhile: `bank.py COUNT WAY`.

Each Token is in a container or in a thread's hands at every moment. So a true snapshot has them all, with
every reference to each. The name of each dump is printed, and the next is taken when a line comes in.
"""

import collections
import gc
import itertools
import queue
import sys
import threading

import hprof

COUNT, WAY = int(sys.argv[1]), sys.argv[2]


class Token:
    def __init__(self):
        self.notes = []


class Desk:
    pass


LIST, SET, DEQUE = [Token() for _ in range(300)], set(), collections.deque()
DICT, QUEUE, DESK = {}, queue.SimpleQueue(), Desk()
KEYS, STOP = itertools.count(), threading.Event()
ROUTE = [
    (LIST.pop, SET.add),
    (SET.pop, DEQUE.append),
    (DEQUE.popleft, lambda token: DICT.__setitem__(next(KEYS), token)),
    (lambda: DICT.popitem()[1], QUEUE.put),
    (QUEUE.get_nowait, LIST.append),
]


def move(take, put):
    try:
        token = take()
    except (LookupError, queue.Empty):
        return
    token.notes = [{"size": len(LIST)}, *token.notes[:2]]
    DESK.latest = token.notes
    put(token)


def work():
    for turn in itertools.count():
        for take, put in ROUTE:
            for _ in range(turn % 70):
                move(take, put)
        if turn % 97 == 96:
            gc.collect()
        if turn % 13 == 0:
            (helper := threading.Thread(target=move, args=ROUTE[0])).start()
            helper.join()
        if STOP.is_set():
            return


hprof.start({"sampling.interval": "4KiB", "tracking.enabled": WAY == "tracking"})
if WAY == "without a fork":
    import seccomp

    seccomp.answer_forks(seccomp.REFUSE)
threads = [threading.Thread(target=work) for _ in range(8)]
for thread in threads:
    thread.start()
for number in range(COUNT):
    hprof.snapshot(f"{number}.hpdump")
    print(f"{number}.hpdump", flush=True)
    input()
STOP.set()
for thread in threads:
    thread.join()
assert not sys._is_gil_enabled()
assert len(LIST) + len(SET) + len(DEQUE) + len(DICT) + QUEUE.qsize() == 300

"""Four threads leak from one line, amid temporaries from ever new stacks."""

import random
import threading
import time

HOARD = []


def leak():
    HOARD.append(b"x" * 5000)


def wander(depth):
    if depth == 0:
        return len(bytes(9000))
    if random.random() < 0.5:
        return wander(depth - 1)
    return wander(depth - 1) + 1


def work():
    while True:
        if len(HOARD) < 20_000:
            leak()
        wander(20)


for _ in range(4):
    threading.Thread(target=work, daemon=True).start()
while len(HOARD) < 4000:
    time.sleep(0.001)
print("leaking", flush=True)
time.sleep(300)

"""A varied heap of about N objects, with the names that the recipes of docs/how-to/query-a-dump.md ask about.

Usage: python shop_heap.py N DUMP
"""

import asyncio  # noqa: F401  (for the types and the paths that libraries bring)
import collections
import decimal
import email.message  # noqa: F401
import gc
import random
import sys
import threading

import hprof

OBJECTS_EACH_ROUND = 10_000


class Session(dict):
    pass


class Note:
    def __init__(self, value):
        self.value = value


class Order:
    def __init__(self, number, session):
        self.session = session
        self.lines = [(f"sku-{number + n}", number * 0.5 + n) for n in range(number % 4)]
        self.note = random.choice(NOTES)(f"note {number}")


NOTES = [type(f"Kind{n}Note", (Note,), {}) for n in range(400)]
SESSIONS, EXPIRED, ORDERS = {}, collections.deque(), []
TENANTS = [type(f"Tenant{n}", (), {"cache": {}})() for n in range(300)]


def document(depth):
    if not depth:
        return random.choice([random.random(), random.getrandbits(40), random.randbytes(12)])
    if random.random() < 0.5:
        return [document(depth - 1) for _ in range(3)]
    return {f"key{random.getrandbits(20)}": document(depth - 1) for _ in range(3)}


def serve(turn):
    with hprof.label(endpoint="POST /login"):
        for size in (random.randrange(600, 1400), *[10] * 30):
            session = Session((n + 1000, random.random()) for n in range(size))
            if random.random() < 0.3:
                EXPIRED.append(session)
            else:
                SESSIONS[f"{random.getrandbits(64):x}"] = session
    with hprof.label(endpoint="POST /order"):
        ORDERS.extend(Order(turn * 400 + n, session) for n in range(400))
    with hprof.label(endpoint=f"GET /page{turn % 20}"):
        for n in range(38):
            random.choice(TENANTS).cache[turn, n] = document(3)


def export(rounds, is_ready):
    rows = [(decimal.Decimal(n), f"row {n}") for n in range(rounds * 450)]
    is_ready.set()
    threading.Event().wait()
    return rows


if __name__ == "__main__":
    random.seed(1)
    gc.disable()
    rounds, is_ready = int(float(sys.argv[1])) // OBJECTS_EACH_ROUND, threading.Event()
    with hprof.start():
        threading.Thread(target=export, args=(rounds, is_ready), name="exporter", daemon=True).start()
        for turn in range(rounds):
            serve(turn)
        is_ready.wait()
        hprof.snapshot(sys.argv[2])

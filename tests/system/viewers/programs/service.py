"""A real heap with known parts. Writes before.hpdump, grows, and writes after.hpdump."""

import gc
import json
import time
import weakref
import zlib

import hprof


class Session:
    def __init__(self, number):
        self.history = json.loads(f'[{{"page": "/item/{number}", "ms": {number}.5}}]')
        self.token = bytes(2000 + number)


class Late(Session):
    pass


class Knot:
    def __init__(self, session):
        self.itself, self.session, self.load = self, session, bytes(50_000)


with hprof.start({"tracking": {"enabled": True, "interval": "20ms"}, "stacks": {"enabled": True}}):
    gc.disable()
    SESSIONS = {number: Session(number) for number in range(1000)}
    RECENT = [weakref.ref(session) for session in SESSIONS.values()]
    PACKERS = [zlib.compressobj() for _ in range(8)]
    gc.collect()
    hprof.snapshot("before.hpdump")
    time.sleep(0.3)
    LATE = []
    for number in range(250):
        with hprof.label(endpoint="POST /quote" if number % 5 else "GET /", kind="late"):
            LATE.append(Late(number))
    for number in range(100):
        del SESSIONS[number]
    Knot(SESSIONS[500])
    time.sleep(0.3)
    hprof.snapshot("after.hpdump")
    hprof.snapshot("direct.heapsnapshot", format="heapsnapshot")

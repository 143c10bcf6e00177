"""A load that is paced by `leaks.window`, so that no result depends on the machine's speed."""

import itertools
import json
import os
import random
import time

from hprof.dumpfile import names
from hprof.system import proc
from running import wait_until

BASELINE_BYTES = 200 << 20
# What each worker gets in one window: 480 KiB of the leak, and a quarter of what its cache takes.
ROUND = {"quote": 120, "product": 20, "search": 20, "cart": 20, "checkout": 20}
# Until the workers have started, it is long enough for any machine to load the catalogue in a few.
FIRST_WINDOW, SHORTEST_WINDOW = 5, 0.25


class Service:
    """`send` takes a list of requests, and returns when they have been served."""

    def __init__(self, folder, workers, send):
        self.folder, self.workers, self._send = folder, workers, send
        self.window, self._random, self._ids = FIRST_WINDOW, random.Random(0), itertools.count(1000)

    def warnings(self):
        return [line for line in (self.folder / "log").read_text().splitlines() if "hprof:" in line]

    def worker_pids(self):
        files = (names.parse(path.name) for path in self.folder.glob("dumps/*.hprec"))
        return [name.pid for name in files if _resident_bytes(name.pid) > BASELINE_BYTES]

    def warm_up(self, processes):
        """Waits for the catalogues. Then the window is shortened, as far as a round still fits into one."""

        def time_a_round():
            start = time.monotonic()
            self._serve({"search": sum(ROUND.values())})
            return time.monotonic() - start

        wait_until(lambda: time_a_round() and len(self.worker_pids()) >= processes, "the workers", 120)
        self.window = max(SHORTEST_WINDOW, 1.5 * min(time_a_round(), time_a_round()))
        configure(self.folder, self.window)
        time.sleep(1)

    def rounds(self, count):
        """One a window. Yields the number of those that have been served."""
        due = time.monotonic()
        for number in range(1, count + 1):
            self._serve(ROUND)
            due = max(due + self.window, time.monotonic())
            time.sleep(max(due - time.monotonic(), 0))
            yield number

    def _serve(self, counts):
        kinds = [kind for kind, count in counts.items() for _ in range(count * self.workers)]
        self._random.shuffle(kinds)
        self._send([(kind, self._random.randrange(40_000), self._order()) for kind in kinds])

    def _order(self):
        """It takes 4 KiB when it has been parsed."""
        lines = [{"sku": self._random.randrange(40_000), "quantity": 2} for _ in range(7)]
        return json.dumps({"id": next(self._ids), "lines": lines, "note": self._random.randbytes(930).hex()})


def configure(folder, window):
    text = f'output_dir = "dumps"\n[leaks]\nwindow = {window}\n[oom]\nlimit = "512MiB"\n'
    (folder / "new.toml").write_text(text)
    os.replace(folder / "new.toml", folder / "service.toml")


def _resident_bytes(pid):
    try:
        return proc.memory(pid).resident
    except OSError:
        return 0

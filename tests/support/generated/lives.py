"""Generates the lives of processes, and the files that they leave: whole, cut, copied or not at all."""

import fcntl
import os
import signal
from dataclasses import dataclass

from hypothesis import strategies as st

from generated.recorder import write_recorder
from handmade import START_NS, HandmadeHeap
from hprof.dumpfile import names
from hprof.dumpfile.endings import Witness, note_ending
from hprof.dumpfile.schema import EdgeKind

MIB = 1 << 20
SECONDS = 20
BASE = 15 * MIB  # what the interpreter itself takes
OWNERS = {"PENDING": ("remember", "/srv/shop/audit.py", 3), "ITEMS": ("load", "/srv/shop/catalogue.py", 8)}
# The share of its largest size that PENDING has at each second. ITEMS is there from the start.
SHAPES = {
    "flat": lambda second: 1,
    "growing": lambda second: second / SECONDS,
    "spike": lambda second: 1 if 8 <= second <= 12 else 0.05,
}
ENDINGS = {
    "running": None,
    "exit": Witness(exit_status=0),
    "failure": Witness(exit_status=3),
    "crash": Witness(signal=signal.SIGSEGV),
    "kill": Witness(signal=signal.SIGKILL, oom_kill=False),
    "oom_kill": Witness(signal=signal.SIGKILL, oom_kill=True),
}
# What is left of a file: all of it, or the first so many thousandths.
_KEPT = st.sampled_from([1000, 1000, 1000]) | st.integers(0, 999)
# Most of a recorder file is unused. These cut it in its facts, before and in its timeline, and in its sites.
_KEPT_OF_RECORDER = _KEPT | st.sampled_from([2, 100, 305, 901])


@dataclass
class Life:
    run: int
    pid: int
    shape: str
    mebibytes: tuple[int, int]  # of each of OWNERS
    limit: tuple[str, float] | None  # its kind, and its size as a multiple of the process's peak
    ending: str
    is_witnessed: bool
    dumps: dict[int, tuple[str, int]]  # by second: the reason, and what is left
    recorder: int | None  # what is left
    is_copy: bool

    @property
    def has_exited(self):
        return self.ending in ("exit", "failure")

    @property
    def run_id(self):
        return f"20231114-2213{self.run:02}-ab12"

    def time_ns(self, second):
        return START_NS + (100 * self.run + second) * 10**9

    def held(self, second):
        sizes = round(self.mebibytes[0] * SHAPES[self.shape](second)), self.mebibytes[1]
        return {owner: size * MIB for owner, size in zip(OWNERS, sizes, strict=True)}

    def rss(self, second):
        """No two processes have a reading in common, so a figure shows whose it is."""
        return BASE + sum(self.held(second).values()) + 4096 * self.pid

    @property
    def limit_bytes(self):
        return self.limit and int(self.limit[1] * max(map(self.rss, range(SECONDS + 1))))

    def write(self, folder, open_files):
        """A running process holds a lock on its recorder file, until `open_files` is closed."""
        left = {}
        for second, (reason, kept) in sorted(self.dumps.items()):
            path = folder / names.dump_name(self.run_id, self.pid, reason, second)
            left[self._heap(second, reason).write(path)] = kept
        if self.recorder is not None:
            path = folder / names.recorder_name(self.run_id, self.pid)
            sites = {OWNERS[owner]: size for owner, size in self.held(SECONDS).items() if size}
            state = {"closed": self.has_exited, "is_copy": self.is_copy}
            write_recorder(path, self._facts(), self._points(SECONDS), sites, **state)
            left[path] = self.recorder
            if self.ending == "running" and not self.is_copy:
                fcntl.flock(open_files.enter_context(path.open("rb")), fcntl.LOCK_EX)
        if self.is_witnessed and ENDINGS[self.ending] and left:
            note_ending(str(list(left)[-1]), ENDINGS[self.ending])
        for path, kept in left.items():
            os.truncate(path, path.stat().st_size * kept // 1000)

    def _facts(self):
        first = self.pid - self.pid % 10
        return {
            "pid": self.pid,
            "parent_pid": 1 if self.pid == first else first,
            "run": self.run_id,
            "program": "shop.py",
            "start_ns": self.time_ns(0),
            "limit_kind": self.limit and self.limit[0],
            "limit_bytes": self.limit_bytes,
        }

    def _points(self, until):
        return [
            (
                self.time_ns(second),
                *[self.rss(second)] * 2,
                self.limit_bytes or 0,
                sum(self.held(second).values()),
            )
            for second in range(until + 1)
        ]

    def _heap(self, second, reason):
        rss = self.rss(second)
        heap = HandmadeHeap(
            **self._facts(), reason=reason, time_ns=self.time_ns(second), rss_bytes=rss, used_bytes=rss
        )
        module = heap.root(heap.add("module", 0, name="shop"), "shop")
        for owner, size in self.held(second).items():
            stack, count = heap.stack(OWNERS[owner]), size // MIB
            holder = heap.edge(module, heap.add("list", 0, length=count), EdgeKind.GLOBAL, owner)
            heap.site(stack, size, live_count=count, allocated_count=count)
            span = second if (owner, self.shape) == ("PENDING", "growing") else 0
            for number in range(1, count + 1):
                entry = heap.edge(holder, heap.add("str", MIB), EdgeKind.ITEM)
                heap.sample(stack, MIB, entry, time_ns=self.time_ns(0) + span * 10**9 * number // count)
        if reason == "memory_error":
            heap.maps["failed_request"] = {"bytes": 1 << 40, "stack": heap.stack(OWNERS["PENDING"])}
        for point in self._points(second):
            columns = ("time_ns", "rss_bytes", "used_bytes", "limit_bytes", "live_bytes")
            heap.row("timeline", **dict(zip(columns, point, strict=True)))
        return heap


@st.composite
def lives(draw, run, pid):
    limits = st.tuples(st.sampled_from(["cgroup", "config", "address_space"]), st.sampled_from([1.02, 3.0]))
    limit = draw(st.none() | limits)
    reasons = st.sampled_from(["manual", "peak", "memory_error", *(["near_limit"] if limit else [])])
    life = Life(
        run,
        pid,
        shape=draw(st.sampled_from(list(SHAPES))),
        mebibytes=draw(st.tuples(st.sampled_from([0, 6, 40, 120]), st.sampled_from([0, 9, 70]))),
        limit=limit,
        ending=draw(st.sampled_from(list(ENDINGS))),
        is_witnessed=draw(st.booleans()),
        dumps=draw(st.dictionaries(st.integers(1, SECONDS - 1), st.tuples(reasons, _KEPT), max_size=2)),
        recorder=draw(st.one_of(_KEPT, _KEPT_OF_RECORDER, st.none())),
        is_copy=draw(st.booleans()),
    )
    if life.has_exited and draw(st.booleans()):
        life.dumps[SECONDS] = "exit", draw(_KEPT)
    return life


@st.composite
def folders(draw):
    """The lives of up to three runs, of up to three processes each. The first of a run is the parent."""
    sizes = draw(st.lists(st.integers(1, 3), min_size=1, max_size=3))
    return [draw(lives(run, 10 * (run + 1) + n)) for run, size in enumerate(sizes) for n in range(size)]

"""Keeps account of the time that snapshots near the peak take from the program."""

from __future__ import annotations

import os
import sys
import time
from typing import NamedTuple

from hprof_dump.process import Life

# Of the time that the process has run. The rest of 5% is for the looks.
_SHARE = 0.045
# What is to be expected before it can be measured, on a virtual machine, where all of it is slow.
_FORK_SECONDS_PER_BYTE = 0.05 / (1 << 30)
_WALK_SECONDS_PER_OBJECT = 100e-9
# After a fork, the first write to each page faults. A busy program may soon touch all its objects, while the
# child still has their pages. Any other does so when it frees them.
_FAULT_SECONDS_PER_OBJECT, _COPY_SECONDS_PER_OBJECT = 20e-9, 90e-9
_BUSY_CORES = 0.75
# System time is put down to faults up to this much for each.
_SLOWEST_FAULT_SECONDS = 8e-6
_RECENT_SECONDS = 0.25
_RECOUNT_SECONDS_PER_OBJECT = 50e-9
# The commands load every plugin, also where nothing can be profiled.
_PAGE = os.sysconf("SC_PAGE_SIZE") if sys.platform == "linux" else 4096


class _Reading(NamedTuple):
    time: float
    cpu_seconds: float
    system_seconds: float
    faults: int
    used_bytes: int

    @classmethod
    def now(cls, used_bytes: int) -> _Reading:
        import resource

        usage = resource.getrusage(resource.RUSAGE_SELF)
        return cls(time.monotonic(), time.process_time(), usage.ru_stime, usage.ru_minflt, used_bytes)

    def faults_since(self, then: _Reading, most_bytes: int) -> float:
        """Without those that brought new memory in."""
        return max(self.faults - then.faults - max(most_bytes - then.used_bytes, 0) / _PAGE, 0)


class Budget:
    """A snapshot is taken only if what it is expected to cost has been saved up. It is charged what it did
    cost: the pause, the faults that follow, and the walk if that had to share the program's cores.
    """

    def __init__(self, life: Life) -> None:
        import resource  # noqa: F401  (by its first look, a server may have given up the right to read it)

        self._life = life
        self._spent = 0.0  # without the last fork
        self._pause = self._faulting = 0.0  # of the last fork
        self._at_fork: _Reading | None = None
        self._most_bytes = 0  # since that
        self._older = self._newer = self._last = _Reading(life.began, 0, 0, 0, 0)
        self._own_fault_rate = float("inf")
        self._objects, self._counted_at = 0, float("-inf")
        self._is_copying = False  # the program is having pages copied, and has most of them still before it

    @property
    def credit(self) -> float:
        return _SHARE * self._life.seconds - self._spent - self._pause - self._faulting

    @property
    def is_overrun_by_copies(self) -> bool:
        """Whether the last fork's copies alone have taken the whole share, with more to come."""
        return self._is_copying and self._faulting > _SHARE * self._life.seconds

    @property
    def cores_in_use(self) -> float:
        now, then = self._last, self._older
        return (now.cpu_seconds - then.cpu_seconds) / (now.time - then.time) if now.time > then.time else 1

    def follow(self, used_bytes: int) -> None:
        """To be called at each look."""
        now = self._last = _Reading.now(used_bytes)
        if self._newer.faults == 0:  # the first look
            self._older = self._newer = now
        elif now.time - self._newer.time > _RECENT_SECONDS:
            self._older, self._newer = self._newer, now
        if (fork := self._at_fork) is None or now.faults == fork.faults:
            return
        self._most_bytes = max(self._most_bytes, used_bytes)
        pages = fork.used_bytes / _PAGE
        faults = now.faults_since(fork, self._most_bytes) - self._own_fault_rate * (now.time - fork.time)
        each = (now.system_seconds - fork.system_seconds) / (now.faults - fork.faults)
        seconds = min(faults, pages) * min(each, _SLOWEST_FAULT_SECONDS)
        self._is_copying = seconds > self._faulting and faults < pages / 2
        self._faulting = max(self._faulting, seconds)

    def affords_forks(self, count: int) -> bool:
        pause = self._last.used_bytes * _FORK_SECONDS_PER_BYTE
        if self.credit < count * max(pause, self._pause + self._faulting):
            return False
        each = _COPY_SECONDS_PER_OBJECT if self.cores_in_use > _BUSY_CORES else _FAULT_SECONDS_PER_OBJECT
        return self.credit >= count * (pause + self._count_objects() * each)

    def affords_walk(self) -> bool:
        return self.credit >= self._objects * _WALK_SECONDS_PER_OBJECT

    def charge(self, seconds: float) -> None:
        self._spent += seconds

    def charge_fork(self, seconds: float) -> None:
        """The program's own faults are told from the fork's by the lowest rate seen before a fork."""
        now, then = self._last, self._older
        rate = now.faults_since(then, now.used_bytes) / max(now.time - then.time, _RECENT_SECONDS)
        self._own_fault_rate = min(self._own_fault_rate, rate)
        self._spent += self._pause + self._faulting
        self._pause, self._faulting, self._is_copying = seconds, 0.0, False
        self._at_fork, self._most_bytes = _Reading.now(now.used_bytes), now.used_bytes

    def _count_objects(self) -> int:
        """That reads a word from every fourth page of small objects, so it has a cost of its own."""
        if self._last.time - self._counted_at > max(
            _RECENT_SECONDS, self._objects * _RECOUNT_SECONDS_PER_OBJECT
        ):
            began = time.thread_time()
            self._objects, self._counted_at = sys.getallocatedblocks(), self._last.time
            self.charge(time.thread_time() - began)
        return self._objects

"""Tells of one leak: a snapshot if there is room, a line on stderr, and then `hprof_leak`."""

from __future__ import annotations

import contextlib
import os
import sys
import time

import hprof
from hprof_leaks import thresholds as limits
from hprof_leaks.detector import Leak
from hprof_leaks.turn import Turn
from hprof_leaks.wording import sentence


class Alarm:
    """A forked child writes the dump while the program runs on. The core ends it if memory gets short."""

    def __init__(self, profiler: hprof.Profiler, leak: Leak, limit: tuple[int | None, str | None]) -> None:
        self._profiler, self._leak, self._limit = profiler, leak, limit
        self._began, self._is_said, self.is_over = time.monotonic(), False, False
        self._turn = Turn(profiler.output_dir)
        self._snapshot = None
        if not profiler.config["dump.sync"]:  # which asks for dumps that stop the program
            with contextlib.suppress(hprof.Error, OSError):
                since_ns = time.time_ns() - round(leak.seconds * 1e9)
                self._snapshot = profiler.leaks.snapshot(leak.event, leak.bytes, since_ns)
        self._stop_polling = profiler.every(limits.POLL_SECONDS, self._poll)
        self._write_in_turn()

    def finish(self) -> None:
        """The dump is waited for, unless it would first have to wait for its turn."""
        if not self.is_over:
            if self._snapshot is not None:
                self._write_in_turn()
                self._snapshot.poll(wait=True)
            self._end()

    def drop(self) -> None:
        self.is_over = True
        self._stop_polling()
        self._turn.give_up()

    def _poll(self) -> None:
        self._write_in_turn()
        patience = limits.LINE_PATIENCE_WINDOWS * self._profiler.config["leaks.window"]
        if self._snapshot is None or self._snapshot.poll().status not in ("held", "running"):
            self._end()
        elif time.monotonic() - self._began > min(patience, limits.LINE_PATIENCE_SECONDS):
            self._say(self._snapshot.path)

    def _write_in_turn(self) -> None:
        if (snapshot := self._snapshot) is None or snapshot.poll().status != "held":
            return
        try:
            if self._turn.take():
                snapshot.write(self._profiler.config["disk_budget"] // limits.DUMPS_IN_BUDGET)
            elif time.monotonic() - self._began > limits.TURN_PATIENCE_SECONDS:
                snapshot.cancel()
        except (hprof.Error, OSError):
            snapshot.cancel()

    def _end(self) -> None:
        path = None
        if self._snapshot is not None:
            self._snapshot.cancel()
            path = self._snapshot.path if self._snapshot.poll().status == "complete" else None
        self.drop()
        if self._is_said and path is None:
            _write(
                f"that snapshot was given up for lack of room or time, so run: hprof snapshot {os.getpid()}"
            )
        self._say(path)
        self._profiler.leaks.announce(self._leak.event._replace(dump_path=path))

    def _say(self, path: str | None) -> None:
        if not self._is_said:
            self._is_said = True
            leak = self._leak._replace(event=self._leak.event._replace(dump_path=path))
            _write(sentence(leak, self._profiler.leaks.program, *self._limit))


def _write(message: str) -> None:
    with contextlib.suppress(Exception):  # the program may have closed stderr, or put anything in its place
        sys.stderr.write(f"hprof: {message}\n")
        sys.stderr.flush()

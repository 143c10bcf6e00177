"""Decides when a plugin that keeps the pump hangs, rather than is slow."""

import time
from collections.abc import Collection

from hprof.hooks.specs import EVENT_HOOKS

# These count from when the core replaces the pump, two seconds into the round, or the profiler stops.
EVENT_SECONDS = 3.0
OTHER_SECONDS = 30.0  # such a hook or timer may be uploading a dump

_LONGEST_GAP = 0.25


def patience_for(hooks: Collection[str]) -> float:
    return EVENT_SECONDS if EVENT_HOOKS.intersection(hooks) else OTHER_SECONDS


class Stopwatch:
    """How long a thread has been seen at one place, while it could have run.

    A long gap between two looks does not count: the program held the GIL, or the process was stopped.
    """

    def __init__(self) -> None:
        self._place: object = None
        self._seconds = 0.0
        self._last_look = 0.0

    def seconds_at(self, place: object) -> float:
        now = time.monotonic()
        self._seconds = (
            self._seconds + min(now - self._last_look, _LONGEST_GAP) if place == self._place else 0
        )
        self._place, self._last_look = place, now
        return self._seconds

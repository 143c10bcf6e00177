"""Decides when a plugin is too slow for its events."""

import time

_SLOW_CALL = 0.1
_SLOW_PER_EVENT = 50e-6
_STALLED_CALL = 2.0
_REST_PER_SECOND_TAKEN = 9
_LONGEST_REST = 60.0


class Pace:
    """After two slow calls in a row, or one stalled call, a plugin gets no events for a while.

    One slow call proves little: the program may have held the GIL meanwhile.
    """

    def __init__(self) -> None:
        self._was_slow = False
        self._rests_until = 0.0

    def is_resting(self) -> bool:
        return time.monotonic() < self._rests_until

    def begins_rest(self, seconds: float, events: int) -> bool:
        """Take note of a finished call, and say whether the plugin must now rest."""
        excess = seconds - events * _SLOW_PER_EVENT
        was_slow, self._was_slow = self._was_slow, excess > _SLOW_CALL
        if excess > _STALLED_CALL or (was_slow and self._was_slow):
            self._rests_until = time.monotonic() + min(seconds * _REST_PER_SECOND_TAKEN, _LONGEST_REST)
            return True
        return False

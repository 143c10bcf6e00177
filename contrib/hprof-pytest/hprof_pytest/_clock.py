"""The time that samples are stamped with, even in a test that has frozen or mocked Python's clocks."""

import time

_read = time.clock_gettime_ns
_SECOND = 10**9


def _choose() -> tuple[int, int]:
    """Atomic time is the wall clock's plus leap seconds, and no library fakes it. A sandbox may lack it."""
    try:
        return time.CLOCK_TAI, round((_read(time.CLOCK_TAI) - _read(time.CLOCK_REALTIME)) / _SECOND) * _SECOND
    except OSError:
        return time.CLOCK_REALTIME, 0


_CLOCK, _AHEAD = _choose()


def now_ns() -> int:
    return _read(_CLOCK) - _AHEAD

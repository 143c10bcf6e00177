"""How large this process is, and whether it is worth a dump of its own."""

import os
import time

# A child that lives no longer, and grows no more, than this is one of many that a job starts and ends.
_SHORT_LIFE_SECONDS = 5.0
_SMALL_GROWTH_BYTES = 16 << 20


def anonymous_bytes() -> int:
    """Resident memory without mapped files, which come and go unasked. 0 where /proc does not say."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            _, resident, shared, *_ = map(int, file.read().split())
    except (OSError, ValueError):
        return 0
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE")


class Life:
    """Begins when profiling does, or at a fork."""

    def __init__(self, is_child: bool) -> None:
        self._is_child = is_child
        self._began = time.monotonic()
        self._bytes_at_first = anonymous_bytes()

    def is_worth_a_dump(self) -> bool:
        return (
            not self._is_child
            or time.monotonic() - self._began > _SHORT_LIFE_SECONDS
            or anonymous_bytes() - self._bytes_at_first > _SMALL_GROWTH_BYTES
        )

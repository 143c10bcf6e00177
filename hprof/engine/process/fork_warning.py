"""From Python 3.12, `os.fork()` warns in a process with threads. hprof's threads must not cause that."""

import os
import re
from collections.abc import Callable

from hprof.native import _core


def hide() -> Callable[[], object] | None:
    """A slow plugin keeps the pump alive through this fork. Returns what undoes the hiding."""
    import warnings

    try:
        others = [task for task in os.listdir("/proc/self/task") if not _core.is_own_thread(int(task))]
    except OSError:
        return None
    if len(others) > 1:  # the warning has another cause
        return None
    # Not through filterwarnings(), which makes every warning that was shown once show again.
    filters: list[object] = warnings.filters  # type: ignore[assignment]
    entry = ("ignore", re.compile("This process .*is multi-threaded"), DeprecationWarning, None, 0)
    filters.insert(0, entry)
    return lambda: filters.remove(entry) if entry in filters else None

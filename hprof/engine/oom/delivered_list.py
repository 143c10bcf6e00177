"""A hidden file in the output folder, which lists the files that `hprof_oom` has been called for.

It exists only where some plugin implements the hook.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator

from hprof.system.descriptors import open_aside, read_aside

_NAME = ".hprof-delivered"


@contextlib.contextmanager
def opened(folder: str) -> Iterator[int | None]:
    """None if it can't be written."""
    flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_CLOEXEC | os.O_NOFOLLOW
    try:
        descriptor = open_aside(os.path.join(folder, _NAME), flags)
    except OSError:
        yield None
        return
    try:
        yield descriptor
    finally:
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a child forked meanwhile would keep the lock
        with contextlib.suppress(OSError):
            os.close(descriptor)


def read(folder: str) -> set[str]:
    try:
        return set(os.fsdecode(read_aside(os.path.join(folder, _NAME))).split())
    except OSError:
        return set()


def append(descriptor: int, name: str) -> bool:
    line = os.fsencode(f"{name}\n")
    with contextlib.suppress(OSError):  # not every file system has locks
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        return os.write(descriptor, line) == len(line)
    except OSError:
        return False


def claim(folder: str, name: str) -> bool:
    """List `name`, unless another process has. Names whose files are gone are dropped now and then."""
    with opened(folder) as descriptor:
        if descriptor is None:
            return False
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        told = read(folder)
        if name in told:
            return False
        kept = [each for each in told if os.path.lexists(os.path.join(folder, each))]
        if len(told) > 2 * len(kept) + 100:
            os.ftruncate(descriptor, 0)
            return append(descriptor, "\n".join([*kept, name]))
        return append(descriptor, name)

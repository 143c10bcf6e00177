"""A descriptor that hprof keeps open while a dump is written."""

import contextlib
import fcntl
import itertools
import os

from hprof.errors import DumpError
from hprof.native import _core

_marks = itertools.cycle(range(34, 64))


class Descriptor:
    """Owns a descriptor while the program runs, which may close it and give its number to another file."""

    def __init__(self, number: int) -> None:
        self._number = number = _core.move_aside(number)
        # The inode of a nameless file is reused at once, so the open file gets a mark too: its signal
        # for O_ASYNC, which is never sent.
        with contextlib.suppress(OSError):
            fcntl.fcntl(number, fcntl.F_SETSIG, next(_marks))
        self._identity = self._identify()

    @property
    def is_open(self) -> bool:
        return self._identity is not None and self._identify() == self._identity

    def fileno(self) -> int:
        if not self.is_open:
            raise DumpError("the program closed its descriptor")
        return self._number

    def close(self) -> None:
        if self.is_open:
            self._identity = None
            os.close(self._number)

    def _identify(self) -> tuple[int, ...] | None:
        identity = None
        with contextlib.suppress(OSError):
            status = os.fstat(self._number)
            identity = (status.st_dev, status.st_ino, 0)
            identity = (status.st_dev, status.st_ino, fcntl.fcntl(self._number, fcntl.F_GETSIG))
        return identity

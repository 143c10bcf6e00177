"""Workers leak alike, and so warn together. They write their dumps in turn, so that one core is enough."""

from __future__ import annotations

import contextlib
import errno
import os

_NAME = ".hprof-leak-turn"


class Turn:
    """A POSIX lock in the output folder. No child inherits it, and it ends with its process."""

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, _NAME)
        self._held: tuple[int, os.stat_result] | None = None

    def take(self) -> bool:
        """False while another process has it. Where files can't be locked, nobody waits."""
        try:
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
        except OSError:
            return True
        self._held = descriptor, os.fstat(descriptor)
        try:
            os.lockf(descriptor, os.F_TLOCK, 0)
        except OSError as error:
            self.give_up()
            return error.errno not in (errno.EACCES, errno.EAGAIN)
        return True

    def give_up(self) -> None:
        """The program may have closed the descriptor, and opened a file of its own with that number."""
        held, self._held = self._held, None
        with contextlib.suppress(OSError):
            if held is not None and os.path.samestat(os.fstat(held[0]), held[1]):
                os.close(held[0])

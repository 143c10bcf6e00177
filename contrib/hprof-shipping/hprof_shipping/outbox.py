"""The files that wait to be copied, kept on disk so that any later process can go on with them."""

import contextlib
import fcntl
import os


class Outbox:
    """A hidden folder with one note for each waiting file. A note holds the cause of the last failure."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._notes = os.path.join(folder, ".hprof-unshipped")

    def add(self, name: str) -> None:
        os.makedirs(self._notes, 0o700, exist_ok=True)
        os.close(os.open(os.path.join(self._notes, name), os.O_WRONLY | os.O_CREAT, 0o600))

    def names(self) -> list[str]:
        try:
            return sorted(os.listdir(self._notes))
        except OSError:
            return []

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(self._notes, name))

    def note_failure(self, name: str, cause: str) -> None:
        """Makes no note for a file that has arrived meanwhile."""
        with contextlib.suppress(OSError), open(os.path.join(self._notes, name), "r+b") as note:
            note.truncate()
            note.write(" ".join(cause.split())[:300].encode(errors="replace"))

    def failure(self, name: str) -> str:
        try:
            with open(os.path.join(self._notes, name), "rb") as note:
                return note.read().decode(errors="replace")
        except OSError:
            return ""

    def lock(self) -> int | None:
        """A descriptor that makes its holder the only copier until closed; None if there is one already."""
        descriptor = os.open(self._notes, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        except OSError:  # a file system without locks: at worst, a file is copied twice
            pass
        return descriptor

    def is_busy(self) -> bool:
        try:
            descriptor = self.lock()
        except OSError:
            return False
        if descriptor is not None:
            with contextlib.suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # a child forked meanwhile would keep the lock
            os.close(descriptor)
        return descriptor is None

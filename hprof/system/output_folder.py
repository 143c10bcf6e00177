"""The output folder: where new files go, and which files are there.

The rules of the disk budget must hold when no Python can run, so they are in core/disk/budget.c.
"""

import contextlib
import itertools
import os
import stat
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from hprof.dumpfile import names
from hprof.errors import Error
from hprof.system import limits
from hprof.system.descriptors import list_aside, open_aside
from hprof.system.mounts import mount_of, read_mounts

if sys.platform != "win32":  # there, only the config needs this module
    import fcntl

_NO_BOUND = 2**64 - 1


class OwnFile(NamedTuple):
    """A file that hprof wrote and named."""

    path: str
    name: names.FileName
    size: int
    modified_ns: int


# The dump of a usual heap of small objects takes about this part of the heap's size.
DUMP_SHARE = 0.25


class OutputFolder:
    """One process's view of the folder, which is made when the first file needs it.

    `config` gives the settings of the moment, since `output_dir` and `disk_budget` can change.
    """

    def __init__(self, base: str, run: str, config: Callable[[], Mapping[str, Any]]) -> None:
        self.run = run
        self._base = base
        self._config = config
        self._numbers: dict[str, itertools.count[int]] = {}
        self._unused: dict[tuple[str, int, str], list[str]] = {}

    @property
    def path(self) -> str:
        return absolute_path(self._base, self._config()["output_dir"])

    @property
    def budget(self) -> int:
        return min(int(self._config()["disk_budget"]), _NO_BOUND)

    def new_dump_path(self, reason: str) -> str:
        """Choose a path that no other call gets. Raises hprof.Error if the folder can't be written."""
        make_folder(self.path)
        run, pid = self.run, os.getpid()
        with contextlib.suppress(LookupError):
            return self._unused[self.path, pid, reason].pop()
        numbers = self._numbers.setdefault(names.dump_name(run, pid, reason), itertools.count(1))
        paths = (os.path.join(self.path, names.dump_name(run, pid, reason, number)) for number in numbers)
        return next(path for path in paths if not os.path.lexists(path))

    def give_back(self, path: str, reason: str) -> None:
        """The next dump gets this path, which was never written."""
        self._unused.setdefault((os.path.dirname(path), os.getpid(), reason), []).append(path)

    def room_on_disk(self) -> int:
        """How large a new dump may grow short of filling the disk, or the memory if files there take that."""
        from hprof.native import _core

        headroom = limits.headroom()
        spare_memory = _NO_BOUND if headroom is None else headroom // 4
        return _core.room_on_disk(os.fsencode(self.path), spare_memory)

    def enforce_budget(self) -> None:
        """Delete hprof's oldest files until the rest fit. Writers make their own room."""
        from hprof.native import _core

        _core.enforce_disk_budget(os.fsencode(self.path), self.budget)


def absolute_path(base: str, output_dir: str) -> str:
    return os.path.normpath(os.path.join(base, os.path.expanduser(output_dir)))


def current_folder() -> str:
    try:
        return os.getcwd()
    except OSError:  # the current folder was deleted, so making the output folder fails and says so
        return "/proc/self/cwd"


def make_folder(folder: str) -> None:
    """Make sure that files can be created in `folder`, or raise hprof.Error with the cause."""
    try:
        os.makedirs(folder, exist_ok=True)
        if os.access(folder, os.W_OK | os.X_OK, effective_ids=True):
            return
        cause = "Read-only file system" if os.statvfs(folder).f_flag & os.ST_RDONLY else "Permission denied"
    except FileExistsError:
        cause = "Not a directory"
    except OSError as error:
        cause = error.strerror or str(error)
    raise Error(f"can't write to the output folder {folder}: {cause}")


def create_private(path: str) -> int:
    """Create a new file that only this user can read, marked as in use until the descriptor is closed."""
    descriptor = open_aside(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
    with contextlib.suppress(OSError):  # not every file system has modes or locks
        os.fchmod(descriptor, 0o600)
    with contextlib.suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def is_in_memory(folder: str) -> bool:
    """Whether files in `folder` take memory, as on tmpfs, and so count against a container's limit."""
    mount = mount_of(folder, read_mounts())
    return mount is not None and mount.is_in_memory


def own_files(folder: str) -> list[OwnFile]:
    """List the regular files that bear a name of hprof's choosing, oldest first."""
    try:
        entries = list_aside(folder)
    except OSError:
        return []
    files = []
    for entry in entries:
        if name := names.parse(entry):
            path = os.path.join(folder, entry)
            with contextlib.suppress(OSError):
                status = os.lstat(path)
                if stat.S_ISREG(status.st_mode):
                    files.append(OwnFile(path, name, status.st_size, status.st_mtime_ns))
    return sorted(files, key=lambda file: (file.modified_ns, file.name.run, file.name.number))


def is_in_use(file: OwnFile) -> bool:
    """Whether a live process is writing the file.

    Writers hold an exclusive flock, which the kernel drops at their death. Unlike a pid, that means the same
    in every container that shares the folder; the pid serves only where the file system has no locks.
    """
    try:
        with open(file.path, "rb", buffering=0, opener=open_aside) as opened:
            fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return os.path.exists(f"/proc/{file.name.pid}")
    return False

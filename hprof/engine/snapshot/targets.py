"""Where a dump goes. The core writes to a descriptor; a target then brings the file to its place."""

from __future__ import annotations

import contextlib
import fcntl
import io
import os
import stat
import sys
from collections.abc import Callable
from typing import Any, BinaryIO

from hprof.engine.snapshot.descriptor import Descriptor
from hprof.errors import DumpError
from hprof.imports import own
from hprof.system.descriptors import open_aside
from hprof.system.output_folder import OutputFolder, create_private, is_in_memory

# What a program may name as the target. None is the output folder.
Destination = str | bytes | os.PathLike[str] | BinaryIO | Callable[[bytes], object] | None

_PIECE = 1 << 20
# `os` lacks the name if Python was built with old headers, as some of conda's were.
_O_TMPFILE = getattr(os, "O_TMPFILE", 0o20000000 | os.O_DIRECTORY)


class Target:
    """`descriptor` is open until `close`, which takes away whatever was not delivered."""

    _held: Descriptor
    path: str | None = None
    max_bytes = 0
    budget = (b"", 0)  # the folder that it is for, and its bytes

    @property
    def descriptor(self) -> int:
        return self._held.fileno()

    def deliver(self) -> int:
        """Bring the whole dump to its place, and return its size."""
        return os.fstat(self.descriptor).st_size

    def abandon(self) -> None:
        """The dump is not wanted after all."""

    def close(self) -> None:
        self.disown()

    def disown(self) -> None:
        """In a forked child, whose parent sees to the file."""
        self._held.close()


class InFolder(Target):
    """Written under its final name, so that a kill leaves what there is."""

    path: str

    def __init__(self, output: OutputFolder, reason: str) -> None:
        self.path = output.new_dump_path(reason)
        self.max_bytes = max(output.room_on_disk(), 1)
        self.budget = (os.fsencode(output.path), output.budget)
        self._held = Descriptor(create_private(self.path))

    def deliver(self) -> int:
        return super().deliver() if self._held.is_open else os.path.getsize(self.path)

    def abandon(self) -> None:
        _remove(self.path)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            if os.path.getsize(self.path) == 0:
                self.abandon()
        with contextlib.suppress(OSError, DumpError):
            fcntl.flock(self.descriptor, fcntl.LOCK_UN)  # a child forked meanwhile would keep the lock
        super().close()


class AtPath(Target):
    """Replaces the file only once the dump is whole."""

    path: str

    def __init__(self, path: str) -> None:
        self.path = path
        self._final = os.path.realpath(path)
        folder = os.path.dirname(self._final)
        self._draft = os.path.join(folder, f".hprof-{os.urandom(6).hex()}.part")
        descriptor, self._is_nameless = _create_draft(self._draft)
        self._held = Descriptor(descriptor)

    def deliver(self) -> int:
        if self._is_nameless:
            descriptors = open_aside("/proc/self/fd", os.O_RDONLY)
            try:
                os.link(str(self.descriptor), self._draft, src_dir_fd=descriptors)
            finally:
                os.close(descriptors)
        os.replace(self._draft, self._final)
        return super().deliver()

    def close(self) -> None:
        _remove(self._draft)
        super().close()


class InOpenFile(Target):
    def __init__(self, file: io.FileIO) -> None:
        self._held = Descriptor(os.dup(file.fileno()))
        self._start = file.tell()

    def deliver(self) -> int:
        return os.lseek(self.descriptor, 0, os.SEEK_CUR) - self._start


class Spooled(Target):
    """The child can't call Python, and must not wait for a reader that the paused program would run."""

    def __init__(self, write: Callable[[bytes], Any], flush: Callable[[], object] | None = None) -> None:
        self._write, self._flush = write, flush
        self._held = Descriptor(create_spool())

    def deliver(self) -> int:
        size = 0
        while piece := os.pread(self.descriptor, _PIECE, size):
            size += self._pass_on(piece)
        if self._flush is not None:
            self._flush()
        return size

    def _pass_on(self, piece: bytes) -> int:
        """A raw stream, or a callback such as `socket.send`, may take only a part and say so."""
        taken = self._write(piece)
        if taken is None and isinstance(getattr(self._write, "__self__", None), io.RawIOBase):
            raise DumpError("the stream is non-blocking, and full")
        return taken if type(taken) is int and 0 < taken < len(piece) and self._counts() else len(piece)

    def _counts(self) -> bool:
        """Other callbacks may return any number, such as the size after compression."""
        owner = getattr(self._write, "__self__", None)
        return isinstance(owner, io.RawIOBase) or getattr(self._write, "__name__", "") == "send"


class ToDevice(Spooled):
    """A path such as /dev/stdout or a named pipe, which must not be replaced."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._device = Descriptor(os.open(path, os.O_WRONLY | os.O_TRUNC | os.O_CLOEXEC))
        super().__init__(lambda piece: os.write(self._device.fileno(), piece))

    def _counts(self) -> bool:
        return True

    def disown(self) -> None:
        self._device.close()
        super().disown()


class Exported(Target):
    """Converted by `hprof export`, in a process that is not profiled."""

    def __init__(self, final: Target, format_name: str) -> None:
        self._final, self._format, self.path = final, format_name, final.path
        self._held = Descriptor(create_spool())

    def deliver(self) -> int:
        import subprocess

        source = f"/dev/fd/{self.descriptor}"
        done = subprocess.run(
            [own_python(), "-m", "hprof", "export", source, "--format", self._format, "-o", "-"],
            stdin=subprocess.DEVNULL,
            stdout=self._final.descriptor,
            stderr=subprocess.PIPE,
            pass_fds=[self.descriptor],
            env=os.environ | {"HPROF": "0", "PYTHONSAFEPATH": "1"},
        )
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("hprof: ")
        if done.returncode != 0:
            raise DumpError(said.replace(source, "the dump") or f"the export ended with {done.returncode}")
        return self._final.deliver()

    def close(self) -> None:
        self._final.close()
        super().disown()

    def disown(self) -> None:
        self._final.disown()
        super().disown()


def own_python() -> str:
    """The interpreter for which hprof is installed."""
    return os.environ.get("_HPROF_PYTHON", sys.executable) if own.is_borrowed else sys.executable


def open_target(target: object) -> Target:
    """For a path, a binary stream or a write callback."""
    if isinstance(target, str | bytes | os.PathLike):
        return _open_path(os.fsdecode(target))
    if isinstance(target, io.TextIOBase):
        raise DumpError('a dump is binary, and this is a text stream: open the file with "wb"')
    if isinstance(target, io.IOBase) and (target.closed or not target.writable()):
        raise DumpError(f"the stream is {'closed' if target.closed else 'not open for writing'}")
    if type(target) is io.FileIO and stat.S_ISREG(os.fstat(target.fileno()).st_mode):
        return InOpenFile(target)
    if callable(write := getattr(target, "write", None)):
        return Spooled(write, getattr(target, "flush", None))
    if callable(target):
        return Spooled(target)
    raise DumpError(
        f"a dump goes to a path, a binary stream or a write callback, not {type(target).__name__}"
    )


def _open_path(path: str) -> Target:
    if not path or "\0" in path:
        raise DumpError(f"{path!r} is no path for a dump")
    if os.path.isdir(path) or path.endswith("/"):
        raise DumpError(f"{path} is a folder: give the name of a file, such as heap.hpdump")
    path = os.path.abspath(path)
    try:
        is_device = os.path.exists(path) and (not os.path.isfile(path) or path.startswith("/dev/std"))
        return ToDevice(path) if is_device else AtPath(path)
    except OSError as error:
        raise DumpError(f"can't write {path}: {error.strerror}") from None


def _create_draft(path: str) -> tuple[int, bool]:
    """A file with no name leaves nothing behind after a kill. Not every file system has those."""
    if os.path.isdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            return open_aside(os.path.dirname(path), _O_TMPFILE | os.O_RDWR), True
    return create_private(path), False


def create_spool() -> int:
    """On a disk if possible: a file in memory counts against a container's limit."""
    folders = [folder for folder in (os.environ.get("TMPDIR"), "/tmp", "/var/tmp", ".") if folder]
    for folder in sorted(folders, key=is_in_memory):
        with contextlib.suppress(OSError):
            path = os.path.join(folder, f".hprof-{os.urandom(6).hex()}.part")
            descriptor = _create_draft(path)[0]
            _remove(path)
            return descriptor
    raise DumpError(f"no temporary file can be made for the dump in {', '.join(folders)}: set TMPDIR")


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)

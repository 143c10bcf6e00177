"""Asks a running process for something. The other end, and the protocol, are in hprof/engine/control."""

import contextlib
import errno
import math
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgpack

from hprof.engine.control import protocol
from hprof.errors import Error
from hprof.system import proc

_POLL_SECONDS = 0.1
_QUIET_SECONDS = 3.0
# hprof's threads are away during a fork, and not there yet while Python starts.
_ABSENCE_SECONDS = 1.0
_START_SECONDS = 5.0
_umask_lock = threading.Lock()  # or one thread could put back the mask that another has set


class NotProfiled(Error):
    """The process is there, but hprof does not run in it."""


class NoAnswer(Error):
    """The process is stopped, or took longer to begin than it was given."""


class Remote:
    """A process of this user; root may name any. The pid of `hprof run` stands for its program."""

    def __init__(
        self,
        pid: int,
        on_wait: Callable[[str], object] = lambda reason: None,
        giving_up: threading.Event | None = None,
    ) -> None:
        """`on_wait` is told, as a phrase that follows "waiting for", why an answer is slow to come.

        Another thread can end the wait by setting `giving_up`.
        """
        if sys.platform != "linux":
            raise Error("a running process can be reached only on Linux")
        self._on_wait, self._giving_up = on_wait, giving_up or threading.Event()
        self._deadline = math.inf
        self._aim_at(pid)

    def _aim_at(self, pid: int) -> None:
        self.pid = pid
        try:
            self.pid = _program_of(int(proc.status(self.pid)["Tgid"][0]))
            self._born = proc.start_ticks(self.pid)
            status = proc.status(self.pid)
        except OSError:
            raise Error(f"there is no process {pid}") from None
        self.owner = int(status["Uid"][1])
        if os.geteuid() not in (0, self.owner):
            raise Error(
                f"process {self.pid} belongs to another user (uid {self.owner}): run this as that user"
            )
        self._paths = protocol.socket_paths(int(status.get("NSpid", [self.pid])[-1]), self._born)

    def ask(
        self, request: Mapping[str, object], descriptor: int | None = None, patience: float = math.inf
    ) -> dict[str, Any]:
        """Send a request, and wait for its answer for as long as the process lives. Raises Error.

        With `patience`, the process has so many seconds to begin, and is not waited for if it is stopped.
        """
        self.require_profiler()
        self._deadline = time.monotonic() + patience
        while True:
            with self._connect() as connection:
                try:
                    descriptors = [] if descriptor is None else [descriptor]
                    socket.send_fds(connection, [msgpack.packb(request)], descriptors)
                except ConnectionError:  # this command was stopped for so long that the process hung up
                    continue
                answer = self._read_answer(connection, str(request["request"]).partition("_")[0])
            if "error" in answer:
                raise Error(f"process {self.pid}: {answer['error']}")
            return answer

    def is_profiled(self) -> bool:
        self.require_alive()
        return has_watcher(self.pid)

    def require_profiler(self) -> None:
        began = time.monotonic()
        while not self.is_profiled():
            age = proc.age_ns(self._born) / 1e9
            if time.monotonic() - began > _ABSENCE_SECONDS and age > _START_SECONDS:
                raise NotProfiled(
                    f"hprof is not running in process {self.pid}: `hprof attach {self.pid}` starts it there"
                )
            time.sleep(_POLL_SECONDS)
            self.require_alive()
            self._aim_at(self.pid)  # `hprof run` may have started its program since

    def require_alive(self) -> None:
        with contextlib.suppress(OSError):
            status = proc.status(self.pid)
            has_ended = status["State"][0] in "ZX" and status["Threads"] == ["1"]
            if proc.start_ticks(self.pid) == self._born and not has_ended:
                return
        raise Error(f"process {self.pid} has ended")

    def is_stopped(self) -> bool:
        with contextlib.suppress(OSError):
            return proc.status(self.pid)["State"][0] in "Tt"
        return False

    def local_path(self, path: str) -> str:
        """One of the process's paths, as it can be reached from here: it may be in another container."""
        through_proc = f"/proc/{self.pid}/root{path}"
        with contextlib.suppress(OSError):
            if os.path.samefile(path, through_proc):
                return path
        return through_proc if os.path.exists(through_proc) else path

    def _require_hope(self, has_begun: bool = False) -> None:
        if self._deadline < math.inf and self.is_stopped():
            raise NoAnswer(f"process {self.pid} is stopped")
        if self._giving_up.is_set() or (time.monotonic() > self._deadline and not has_begun):
            raise NoAnswer(f"process {self.pid} did not answer in time")

    def _connect(self) -> socket.socket:
        """A connection on which the process is ready for a request."""
        with self._listening() as listener:
            last_word = time.monotonic()
            while True:
                self._require_hope()
                try:
                    connection = listener.accept()[0]
                except TimeoutError:
                    self._explain_silence(time.monotonic() - last_word)
                    continue
                if protocol.peer_of(connection)[0] == self.pid:
                    last_word, kind = time.monotonic(), connection.recv(1)
                    if kind == protocol.READY:
                        return connection
                    self._explain(kind, int.from_bytes(connection.recv(8), sys.byteorder))
                connection.close()

    def _explain(self, kind: bytes, holder: int) -> None:
        if kind == protocol.WAITS_FOR_GIL:
            who = "the main thread" if holder == self.pid else "a thread"
            who = f"thread {holder}" if holder != self.pid and holder in proc.thread_names(self.pid) else who
            self._on_wait(f"the GIL, which {who} of process {self.pid} holds in a long C call")
        elif kind == protocol.BUSY:
            self._on_wait(f"process {self.pid} to finish a plugin's hook or another snapshot")

    def _explain_silence(self, seconds: float) -> None:
        self.require_profiler()
        if seconds > _QUIET_SECONDS:
            self._on_wait(
                f"process {self.pid} to {'be continued: it is stopped' if self.is_stopped() else 'answer'}"
            )

    @contextlib.contextmanager
    def _listening(self) -> Iterator[socket.socket]:
        with socket.socket(socket.AF_UNIX) as listener:
            while (path := self._bind(listener)) is None:
                self.require_alive()
                self._require_hope()
                time.sleep(_POLL_SECONDS)
            try:
                listener.settimeout(_POLL_SECONDS)
                yield listener
            finally:
                with contextlib.suppress(OSError):
                    os.unlink(path)

    def _bind(self, listener: socket.socket) -> str | None:
        """None while other commands have the names."""
        root = f"/proc/{self.pid}/root"
        causes = []
        for path in self._paths:
            try:
                return _claim(listener, root + path if os.path.isdir(root) else path)
            except OSError as error:
                causes.append(error)
        if any(cause.errno == errno.EADDRINUSE for cause in causes):
            return None
        folders = " or ".join(map(os.path.dirname, self._paths))
        raise Error(
            f"can't reach process {self.pid}: no socket can be made in its {folders}: {causes[-1].strerror}"
        )

    def _read_answer(self, connection: socket.socket, subject: object) -> dict[str, Any]:
        unpacker = msgpack.Unpacker(unicode_errors="surrogatepass")
        connection.settimeout(_QUIET_SECONDS)
        while True:
            try:
                data = connection.recv(1 << 16)
            except TimeoutError:
                self.require_alive()
                self._require_hope(has_begun=True)
                self._on_wait(f"process {self.pid} to finish the {subject}")
                continue
            except ConnectionError:
                data = b""
            if not data:
                time.sleep(_POLL_SECONDS)
                self.require_alive()
                raise Error(f"process {self.pid} hung up without an answer")
            unpacker.feed(data)
            for answer in unpacker:
                return dict(answer)


def has_watcher(pid: int) -> bool:
    """A snapshot's child that the watcher forked has that name too, but for its only thread."""
    return any(name == "hprof-watcher" for thread, name in proc.thread_names(pid).items() if thread != pid)


def _claim(listener: socket.socket, path: str) -> str:
    """Listen at `path`, unless a live command does. Any user may connect: a worker may have dropped root."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        is_left_behind = probe.connect_ex(path) == errno.ECONNREFUSED
    # A command that has bound its socket refuses too, for the instant until it listens.
    with contextlib.suppress(FileNotFoundError):
        if is_left_behind and time.time() - os.lstat(path).st_ctime > 1:
            os.unlink(path)
    with _umask_lock:
        mask = os.umask(0o111)
        try:
            listener.bind(path)
        finally:
            os.umask(mask)
    listener.listen()
    return path


def _program_of(pid: int) -> int:
    """If `pid` is the supervisor that `hprof run` became, the pid that it was given to wait for."""
    with open(f"/proc/{pid}/cmdline", "rb") as file:
        words = file.read().split(b"\0")
    if len(words) < 5 or not words[3].endswith(b"/hprof/cli/_supervisor.py"):
        return pid
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            fields = proc.status(entry)
            if int(fields["PPid"][0]) == pid and fields.get("NSpid", fields["Pid"])[-1].encode() == words[4]:
                return int(entry)
    return pid

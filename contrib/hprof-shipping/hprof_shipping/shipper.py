"""Decides, in the profiled process, when a copier starts. fsspec is never imported here."""

import contextlib
import os
import posix  # gevent's versions of os.posix_spawn and os.waitpid work only on the main thread
import sys
import time
from time import sleep

import hprof
from hprof_shipping.outbox import Outbox

URL_VARIABLE = "_HPROF_SHIPPING_URL"  # not an argument, which other users could read


def too_slow(timeout: float) -> str:
    return f"TimeoutError: the store did not take it within shipping.timeout, which is {timeout:g}s"


def _python() -> str:
    """One that has this package. `hprof run` names its own, if it lends hprof to another environment."""
    is_here = os.path.dirname(os.path.dirname(__file__)) in sys.path
    return sys.executable if is_here else os.environ.get("_HPROF_PYTHON", sys.executable)


class Shipper:
    """A run's first process looks after every waiting file, and a child only once it has added one."""

    def __init__(self, profiler: hprof.Profiler) -> None:
        self._profiler = profiler
        self._config = profiler.config
        self._outbox = Outbox(profiler.output_dir)
        self._is_responsible = not profiler.is_child
        self._told: set[tuple[str, str]] = set()
        self.cancel = profiler.every(self._config["shipping.retry"], self._try)
        self._try()

    def add(self, path: str) -> None:
        self._is_responsible = True
        try:
            self._outbox.add(os.path.basename(path))
        except OSError as error:
            self._tell(os.path.basename(path), str(error))
        self._try()

    def finish(self) -> None:
        """Wait for a last try, since the end of this process may be the end of its container."""
        if self._is_responsible:
            deadline = time.monotonic() + self._config["shipping.timeout"]
            self._wait(deadline)
            if time.monotonic() < deadline:
                self._try()
                self._wait(deadline)
            self._tell_failures()
            if time.monotonic() >= deadline:
                for name in self._outbox.names():
                    self._tell(name, too_slow(self._config["shipping.timeout"]))

    def _wait(self, deadline: float) -> None:
        while self._outbox.is_busy() and time.monotonic() < deadline:
            sleep(0.05)

    def _try(self) -> None:
        if not (self._is_responsible and (names := self._outbox.names())):
            return
        self._tell_failures()
        if not self._has_headroom():
            self._tell(names[-1], "less than shipping.headroom is free")
        elif not self._outbox.is_busy():
            try:
                self._start_copier()
            except OSError as error:
                self._tell(names[-1], str(error))

    def _has_headroom(self) -> bool:
        """Only a cgroup's limit and the machine's memory are shared with the copier."""
        usage = self._profiler.guard.usage()
        if usage.limit_bytes is None or usage.limit_kind not in ("cgroup", "machine"):
            return True
        return bool(usage.limit_bytes - usage.used_bytes >= self._config["shipping.headroom"])

    def _start_copier(self) -> None:
        """Returns once the copier has its lock, and is no child of this process any more."""
        timeout = str(self._config["shipping.timeout"])
        command = [_python(), "-P", "-m", "hprof_shipping.copier", self._outbox.folder, timeout]
        variables = os.environ | {"HPROF": "0", URL_VARIABLE: self._config["shipping.url"]}
        silence = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in (0, 1, 2)]
        pid = posix.posix_spawn(command[0], command, variables, file_actions=silence, setsigmask=())
        with contextlib.suppress(ChildProcessError):  # the program reaps all its children, or ignores them
            posix.waitpid(pid, 0)

    def _tell_failures(self) -> None:
        for name in self._outbox.names():
            if cause := self._outbox.failure(name):
                self._tell(name, cause)

    def _tell(self, name: str, cause: str) -> None:
        """Once for each kind of failure: the details often hold a request's number."""
        if (key := (name, cause.partition(":")[0])) not in self._told:
            self._told.add(key)
            path = os.path.join(self._outbox.folder, name)
            with contextlib.suppress(OSError):
                os.write(2, os.fsencode(f"hprof: {path} is not shipped yet, and is kept: {cause}\n"))

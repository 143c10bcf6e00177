"""Makes this Linux Python lack what another platform's lacks. It stands in for `sitecustomize`."""

import importlib
import os
import re
import sys

_ONLY_LINUX = (
    r"memfd_.*|pidfd_.*|sched_[gs]etaffinity|.etres.id|.*xattr|pipe2|posix_fa.*|O_(PATH|TMPFILE|DIRECT|NOATIME)"
    r"|prlimit|sig(timedwait|waitinfo)|SIG(RT.*|PWR|STKFLT)|CLOCK_BOOTTIME|SO_PEERCRED|MAP_POPULATE"
)
_ONLY_UNIX = (
    r"fork.*|register_at_fork|sysconf|confstr|.ete?[ug]id|.etpg.*|.etsid|killpg|f?statvfs|ST_.*|uname|nice"
    r"|fch.*|l?chown|lockf|F_.*LOCK|pread.*|pwrite.*|posix_spawn.*|sched_.*|wait[34]?|W[A-Z]+|getloadavg"
    r"|O_(NOFOLLOW|NONBLOCK|CLOEXEC|DIRECTORY|NOCTTY)|pthread_.*|alarm|pause|.etitimer|sigwait"
    r"|SIG(?!_DFL|_IGN|ABRT|FPE|ILL|INT|SEGV|TERM).*|clock_.*|CLOCK_.*|AF_UNIX|(send|recv)_fds|MAP_.*|PROT_.*"
)
_UNIX_MODULES = ["fcntl", "grp", "pty", "pwd", "resource", "syslog", "termios", "tty"]
# These choose by the platform when they are imported, and must choose what works here.
_LOADED_FIRST = "asyncio click ctypes duckdb numpy rich.console shutil sysconfig tempfile uuid"


def pretend(platform):
    for name in _LOADED_FIRST.split():
        importlib.import_module(name)
    missing = _ONLY_LINUX + (f"|{_ONLY_UNIX}" if platform == "win32" else "")
    for module in map(importlib.import_module, ["mmap", "os", "resource", "signal", "socket", "time"]):
        for name in filter(re.compile(missing).fullmatch, dir(module)):
            delattr(module, name)
    if platform == "win32":
        sys.modules.update(dict.fromkeys(_UNIX_MODULES))
    sys.platform = platform
    sys.addaudithook(_hide_kernel_files)


def _hide_kernel_files(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and str(arguments[0]).startswith(("/proc", "/sys")):
        raise FileNotFoundError(2, "No such file or directory", arguments[0])


if "PRETEND" in os.environ:
    pretend(os.environ["PRETEND"])

"""The process that copies an outbox's files: `python -m hprof_shipping.copier FOLDER TIMEOUT`."""

import contextlib
import os
import signal
import sys
import threading
import time

from hprof_shipping.outbox import Outbox
from hprof_shipping.shipper import URL_VARIABLE, too_slow

_MOST_AT_ONCE = 4
_HEAD_START_SECONDS = 5.0


def main(folder: str, timeout: float) -> None:
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # such as the program's listening sockets
    outbox = Outbox(folder)
    if outbox.lock() is None or os.fork():
        return
    os.setsid()
    os.umask(0o077)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # if memory runs out after all, the kernel takes this process first
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    _copy_all(outbox, timeout)
    os._exit(0)  # a library's exit handler might wait for a copy that was given up


def _copy_all(outbox: Outbox, timeout: float) -> None:
    """Try each file once. Each copy takes memory, so another starts beside it only when it is slow."""
    head_start = min(_HEAD_START_SECONDS, timeout / _MOST_AT_ONCE)
    began: dict[str, float] = {}
    running: dict[str, threading.Thread] = {}
    while True:
        signal.setitimer(signal.ITIMER_REAL, 2 * timeout)  # in case a library hangs with the GIL
        now = time.monotonic()
        for name, thread in list(running.items()):
            if not thread.is_alive():
                del running[name]
            elif now - began[name] > timeout:
                outbox.note_failure(name, too_slow(timeout))
                del running[name]
        # The newest first, and those that have failed before last.
        waiting = sorted((name for name in reversed(outbox.names()) if name not in began), key=outbox.failure)
        if not (waiting or running):
            return
        if waiting and len(running) < _MOST_AT_ONCE and all(now - began[n] > head_start for n in running):
            began[name := waiting[0]] = now
            running[name] = threading.Thread(target=_ship, args=(outbox, name), daemon=True)
            running[name].start()
        time.sleep(0.05)


def _ship(outbox: Outbox, name: str) -> None:
    try:
        _copy(os.path.join(outbox.folder, name), os.environ[URL_VARIABLE])
    except Exception as error:
        outbox.note_failure(name, f"{type(error).__name__}: {error}")
    else:
        outbox.remove(name)


def _copy(path: str, url: str) -> None:
    """Straight to the final name, since a rename needs rights that a write-only bucket lacks."""
    from fsspec.core import url_to_fs

    if not os.path.exists(path):  # evicted for the disk budget, or replaced by a more telling dump
        return
    size = os.path.getsize(path)
    remote, root = url_to_fs(url if "://" in url else os.path.expandvars(url))
    folder = f"{root.rstrip('/')}/{os.uname().nodename}"
    target = f"{folder}/{os.path.basename(path)}"
    try:
        remote.put_file(path, target)
    except FileNotFoundError:  # only now, because makedirs would ask an object store for a new bucket
        remote.makedirs(folder, exist_ok=True)
        remote.put_file(path, target)
    with contextlib.suppress(PermissionError, NotImplementedError):
        if (arrived := remote.size(target)) not in (size, None):
            raise OSError(f"{arrived} of {size} bytes arrived")


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))

"""The process that copies an outbox's files: `python -m hprof_shipping.copier FOLDER TIMEOUT`."""

import contextlib
import os
import signal
import sys

from hprof_shipping.outbox import Outbox
from hprof_shipping.shipper import URL_VARIABLE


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
    tried: set[str] = set()
    while waiting := [name for name in outbox.names() if name not in tried]:
        name = waiting[-1]
        tried.add(name)
        signal.setitimer(signal.ITIMER_REAL, timeout)
        try:
            _copy(os.path.join(folder, name), os.environ[URL_VARIABLE])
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
    remote, root = url_to_fs(url)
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

"""Has a running process write a dump."""

import contextlib
import math
import os
import tempfile
from collections.abc import Mapping

from hprof.cli._remote.connection import Remote
from hprof.engine.control import protocol
from hprof.errors import Error


def take_snapshot(
    process: Remote, file: str | None = None, options: Mapping[str, bool] = {}, patience: float = math.inf
) -> str:
    """Into the process's output folder, unless there is a `file`. Returns the path."""
    request = {"request": protocol.SNAPSHOT_WITH_OPTIONS if options else "snapshot", "options": dict(options)}
    try:
        if file is None:
            return process.local_path(process.ask(request, None, patience)["path"])
        return _snapshot_into(process, file, request, patience)
    except Error as error:
        if protocol.TOO_OLD in str(error):
            advice = "restart it, or do without --set"
            raise Error(
                f"process {process.pid} runs an older hprof, which takes no options: {advice}"
            ) from None
        raise


def _snapshot_into(process: Remote, file: str, request: Mapping[str, object], patience: float) -> str:
    """The process gets a descriptor, since it may have other rights, or see other folders."""
    if os.path.isdir(file):
        raise Error(f"{file} is a folder: -o takes the name of the dump")
    if os.path.exists(file) and not os.path.isfile(file):
        raise Error(f"{file} is not a regular file")
    folder, name = os.path.split(os.path.realpath(file))
    try:
        descriptor, unfinished = tempfile.mkstemp(prefix=f".{name[:100]}.", dir=folder)
    except OSError as error:
        raise Error(f"can't write {file}: {error.strerror}") from None
    try:
        process.ask(request, descriptor, patience)
        os.replace(unfinished, os.path.join(folder, name))
    finally:
        os.close(descriptor)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(unfinished)
    return file

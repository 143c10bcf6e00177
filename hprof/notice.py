"""Messages for whoever runs the profiled program."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import TextIO

_said: set[str] = set()


def warn(message: str) -> None:
    """Print one line on stderr. Not `warnings.warn`: the program's filters could make that an error."""
    line = "".join(c if c.isprintable() else " " if c.isspace() else repr(c)[1:-1] for c in message)
    with contextlib.suppress(Exception):
        if not _has_stderr() and sys.stderr.fileno() == 2:  # an object without one may lead there too
            if not _is_opened_by_name(sys.stderr):
                return
            os.dup2(2, 2)  # changes nothing, but tells the core that the program means this file
        sys.stderr.write(f"hprof: {line}\n")
        sys.stderr.flush()


def warn_once(message: str) -> None:
    if message not in _said:
        _said.add(message)
        warn(message)


def _has_stderr() -> bool:
    """False if descriptor 2 is closed, or is a file that got the number because it was free."""
    core = sys.modules.get("hprof.native._core")
    if core and (known := core.has_stderr()) is not None:
        return bool(known)
    try:  # with no profiler running, there is only this: what Python opens is not inheritable
        return sys.__stderr__ is not None and os.get_inheritable(2)
    except OSError:
        return False


def _is_opened_by_name(stream: TextIO) -> bool:
    return isinstance(stream.name, str) and stream.name != "<stderr>"

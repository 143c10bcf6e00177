"""Messages for whoever runs the profiled program."""

import contextlib
import sys

_said: set[str] = set()


def warn(message: str) -> None:
    """Print one line on stderr. Not `warnings.warn`: the program's filters could make that an error."""
    line = "".join(c if c.isprintable() else " " if c.isspace() else repr(c)[1:-1] for c in message)
    with contextlib.suppress(Exception):
        sys.stderr.write(f"hprof: {line}\n")
        sys.stderr.flush()


def warn_once(message: str) -> None:
    if message not in _said:
        _said.add(message)
        warn(message)

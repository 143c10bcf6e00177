"""Opens the file that a command writes its result to."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from hprof.dumpfile.names import DUMP_SUFFIX, RECORDER_SUFFIX
from hprof.errors import Error


@contextmanager
def writing(output: str, *sources: str) -> Iterator[BinaryIO]:
    """A file appears whole or not at all, and is as private as the dump."""
    if output == "-":
        yield sys.stdout.buffer
        return
    if output.endswith((DUMP_SUFFIX, RECORDER_SUFFIX)) or os.path.realpath(output) in map(
        os.path.realpath, sources
    ):
        raise Error(f"{output} is the name of a dump: give the output a name of its own")
    try:
        if os.path.exists(output) and not os.path.isfile(output):  # such as a pipe
            with open(output, "wb") as stream:
                yield stream
            return
        target = os.path.realpath(output)
        descriptor, partial = tempfile.mkstemp(".partial", ".hprof-", os.path.dirname(target))
        try:
            with open(descriptor, "wb") as stream:
                yield stream
            os.replace(partial, target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(partial)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"{output} can't be written: {error.strerror or error}") from None

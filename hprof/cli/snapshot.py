"""`hprof snapshot`"""

import contextlib
import functools
import os
import tempfile

import click

from hprof.cli._common.arguments import a_path, a_pid
from hprof.cli._remote.connection import Remote
from hprof.errors import Error
from hprof.notice import warn


@click.command("snapshot")
@click.argument("pid", type=a_pid)
@click.option(
    "-o",
    "--output",
    "file",
    type=a_path,
    metavar="FILE",
    help="Write here, not into the process's output folder.",
)
def command(pid: int, file: str | None) -> None:
    """Take a snapshot of a running process, and print the dump's path.

    hprof must be running there, and the process must be your own. No debugger is needed.
    """
    process = Remote(pid, say_waiting)
    click.echo(_snapshot_into(process, file) if file else take_snapshot(process))


@functools.cache
def say_waiting(reason: str) -> None:
    """Each reason is given once."""
    warn(f"waiting for {reason}")


def take_snapshot(process: Remote) -> str:
    return process.local_path(process.ask({"request": "snapshot"})["path"])


def _snapshot_into(process: Remote, file: str) -> str:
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
        process.ask({"request": "snapshot"}, descriptor)
        os.replace(unfinished, os.path.join(folder, name))
    finally:
        os.close(descriptor)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(unfinished)
    return file

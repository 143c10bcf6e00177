"""`hprof attach`: starts hprof in a process that began without it."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import click

import hprof
from hprof.cli._common.arguments import a_path, a_pid
from hprof.cli._common.plugins import config_options
from hprof.cli._remote import gdb
from hprof.cli._remote.connection import Remote
from hprof.cli._remote.snapshots import take_snapshot
from hprof.cli.snapshot import say_waiting
from hprof.config.sources import Sources
from hprof.errors import Error
from hprof.hooks.setup import configure
from hprof.notice import warn

_OLDEST, _FIRST_WITH_REMOTE_EXEC = (3, 11), (3, 14)
_PATIENCE_SECONDS = 1.0

# Runs in the process, perhaps twice. Nothing may escape from it into the program.
_START = """
import os, sys

def start():
    from hprof.native import require_core
    require_core()
    from hprof.engine.profiler import start_attached
    start_attached({file!a}, {assignments!a})

def start_or_borrow():
    import importlib.util
    is_missing = importlib.util.find_spec("hprof") is None
    borrowed = [path for path in {paths!a} if is_missing and path not in sys.path]
    if is_missing and (sys.version_info[:2], sys.abiflags) != {build!a}:
        raise ImportError("hprof is not installed for " + sys.executable)
    sys.path.extend(borrowed)
    try:
        start()
    finally:
        for path in borrowed:
            sys.path.remove(path)

try:
    with open({folder!a} + "/started", "x", encoding="utf-8", errors="replace") as outcome:
        try:
            start_or_borrow()
        except BaseException as error:
            outcome.write(str(error) or type(error).__name__)
    os.rename({folder!a} + "/started", {folder!a} + "/outcome")
except OSError:
    pass
"""


@click.command("attach")
@click.argument("pid", type=a_pid)
@config_options
@click.option(
    "-o", "--output-dir", "folder", type=a_path, metavar="DIR", help="Write dumps into this folder."
)
def command(pid: int, file: str | None, assignments: tuple[str, ...], folder: str | None) -> None:
    """Start hprof in a running process, and take a first snapshot.

    This needs the right to ptrace the process and, before Python 3.14, gdb. It prints the dump's path.
    """
    settings = [*assignments, *([f"output_dir={os.path.abspath(folder)}"] if folder else [])]
    if file or settings:
        configure(Sources.from_command_line(file, settings))
    process = Remote(pid, say_waiting)
    if process.is_profiled():
        unused = ", and keeps its config" if file or settings else ""
        warn(f"hprof already runs in process {process.pid}{unused}")
    else:
        _start_in(process, file and os.path.abspath(file), settings)
        warn(
            f"now running in process {process.pid}; allocation sites are known for what it allocates from now"
        )
    click.echo(take_snapshot(process))


def _start_in(process: Remote, file: str | None, assignments: list[str]) -> None:
    version = _python_version(process.pid)
    if version and version < _OLDEST:
        raise Error(f"process {process.pid} runs Python 3.{version[1]}, and hprof needs 3.11 or later")
    paths = [os.path.dirname(os.path.dirname(hprof.__file__)), *filter(os.path.isabs, sys.path[1:])]
    with _shared_folder(process) as (here, there):
        build = sys.version_info[:2], sys.abiflags
        code = _START.format(file=file, assignments=assignments, paths=paths, build=build, folder=there)
        expression = f"exec({code!a}, {{}})"  # it is run in the program's __main__
        if not _remote_exec(process, version, code, here, there):
            if not gdb.is_installed():
                raise Error(f"attaching to process {process.pid} needs gdb, which is not installed")
            gdb.queue(process.pid, expression)
        if failure := _await_outcome(process, here, expression):
            raise Error(f"hprof could not start in process {process.pid}: {failure}")


def _python_version(pid: int) -> tuple[int, int] | None:
    """By the names of the files that the process has mapped."""
    try:
        with open(f"/proc/{pid}/maps", errors="replace") as maps:
            found = re.search(r"/(?:lib)?python3\.(\d+)[^/\n]*$|\.cpython-3(\d+)[^/\n]*$", maps.read(), re.M)
    except PermissionError:
        raise Error(gdb.no_permission(pid)) from None
    return (3, int(found[1] or found[2])) if found else None


def _is_free_threaded(pid: int) -> bool:
    with open(f"/proc/{pid}/maps", errors="replace") as maps:
        return bool(re.search(r"(python3\.|\.cpython-3)\d+t", maps.read()))


@contextlib.contextmanager
def _shared_folder(process: Remote) -> Iterator[tuple[str, str]]:
    """A private folder, as this process and as the other one names it."""
    root = f"/proc/{process.pid}/root"
    parent = "/tmp" if os.access(f"{root}/tmp", os.W_OK) else "/dev/shm"
    here = tempfile.mkdtemp(prefix="hprof-attach-", dir=root + parent)
    there = here.removeprefix(root)
    with contextlib.suppress(OSError):
        here = there if os.path.samefile(here, there) else here  # that name outlives the process
    try:
        os.chown(here, process.owner, -1, follow_symlinks=False)
        yield here, there
    finally:
        shutil.rmtree(here, ignore_errors=True)


def _remote_exec(process: Remote, version: tuple[int, int] | None, code: str, here: str, there: str) -> bool:
    """Have the code run when the main thread next runs bytecode. False if this way is not open."""
    if version is None or version < _FIRST_WITH_REMOTE_EXEC:
        return False
    # Only the same build can ask. Another user's executable is not one to run with our rights.
    is_ours = version == sys.version_info[:2] and _is_free_threaded(process.pid) == ("t" in sys.abiflags)
    if not is_ours and process.owner != os.geteuid():
        return False
    # Python complains if the script is gone when its turn comes, so the script deletes itself.
    with open(
        f"{here}.py", "x", encoding="ascii", opener=lambda path, flags: os.open(path, flags, 0o600)
    ) as script:
        script.write(f"import os\nos.unlink({there + '.py'!a})\n{code}")
        os.fchown(script.fileno(), process.owner, -1)
    python = sys.executable if is_ours else f"/proc/{process.pid}/exe"
    request = f"import sys; sys.remote_exec({process.pid}, {there + '.py'!a})"
    done = subprocess.run(
        [python, "-I", "-S", "-c", request], capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        os.unlink(f"{here}.py")
        if "PermissionError" in done.stderr:
            raise Error(gdb.no_permission(process.pid))
        if "not enabled" in done.stderr:
            raise Error(f"process {process.pid} was started with remote debugging turned off")
    return done.returncode == 0


def _await_outcome(process: Remote, folder: str, expression: str) -> str:
    """What went wrong, if anything. A main thread that sleeps runs no bytecode, so gdb then steps in."""
    patience = _PATIENCE_SECONDS
    next_try = time.monotonic() + patience
    while not os.path.exists(f"{folder}/outcome"):
        process.require_alive()
        time.sleep(0.05)
        if time.monotonic() < next_try or os.listdir(folder):
            continue
        if process.is_stopped():
            say_waiting(f"process {process.pid} to be continued: it is stopped")
        elif not (gdb.is_installed() and gdb.run_if_asleep(process.pid, expression)):
            hint = "" if gdb.is_installed() else " (with gdb installed, one that sleeps need not wake)"
            say_waiting(f"the main thread of process {process.pid} to run Python code{hint}")
        patience *= 1.5
        next_try = time.monotonic() + patience
    with open(f"{folder}/outcome", encoding="utf-8", errors="replace") as outcome:
        return outcome.read(1000)

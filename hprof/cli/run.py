"""`hprof run`: checks the config, starts the program, and then becomes its supervisor."""

import ctypes
import os
import shutil
import signal
import sys
from typing import NoReturn

import click

from hprof.cli._common import interpreters
from hprof.cli._common.arguments import a_path
from hprof.cli._common.my_code import my_code_flag
from hprof.cli._common.plugins import config_options
from hprof.config import mistakes
from hprof.config.sources import Sources
from hprof.dumpfile.names import new_run_id
from hprof.engine.process import inheritance
from hprof.errors import Error
from hprof.hooks.setup import configure, with_usable_folder
from hprof.native import require_core
from hprof.system import cgroups, output_folder

_DEFAULTS = {"dump.at_exit": True, "dump.peak": "auto"}
_SCRIPT_SUFFIXES = (".py", ".pyc", ".pyw", ".pyz")
_SUPERVISOR = os.path.join(os.path.dirname(__file__), "_supervisor.py")
_PR_SET_PDEATHSIG = 1


@click.command("run", context_settings={"allow_interspersed_args": False})
@config_options
@click.option(
    "-o", "--output-dir", "folder", type=a_path, metavar="DIR", help="Write dumps into this folder."
)
@click.option("--peak", is_flag=True, help="Take the snapshot closer to the peak of memory use, at any cost.")
@my_code_flag
@click.option("-m", "is_module", is_flag=True, help="Run a module, as `python -m` does.")
@click.argument("words", nargs=-1, metavar="(SCRIPT | -m MODULE | PROGRAM) [ARG]...", type=click.UNPROCESSED)
def command(
    file: str | None,
    assignments: tuple[str, ...],
    folder: str | None,
    peak: bool,
    my_code: list[str],
    is_module: bool,
    words: tuple[str, ...],
) -> None:
    """Run a program, and say what held its memory.

    The program keeps its stdin, stdout, arguments, signals and exit status. The verdict goes to stderr.
    """
    if not words:
        hint = ": -c names a config file, and `hprof run python -c CODE` runs code" if file else ""
        raise click.UsageError(f"name a script, a module or a program to run{hint}")
    require_core()
    flags = ({"output_dir": folder} if folder is not None else {}) | ({"dump.peak": True} if peak else {})
    flags |= {"my_code": ",".join(my_code)} if my_code else {}
    sources = Sources.from_command_line(file, assignments, _DEFAULTS).with_settings(flags)
    base, run = output_folder.current_folder(), new_run_id()
    config = configure(sources)[1]
    if is_module:
        arguments = [interpreters.python_for_scripts(), "-m", *words]
    else:
        arguments = _command_line(list(words), assignments)
    folder = output_folder.absolute_path(base, config["output_dir"])
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise Error(f"the output folder {folder} is a file")
    interpreters.make_way(arguments)
    with mistakes.forgiving():  # as the program would, which must not choose a folder that nobody looks in
        if (usable := with_usable_folder(config, sources)) is not config:
            folder = usable["output_dir"]
            sources = sources.with_settings({"output_dir": folder})

    inheritance.begin_new_run(sources, run, base)
    oom_kills = cgroups.count_oom_kills()
    pid = _start(arguments)
    _supervise(str(pid), run, folder, "" if oom_kills is None else str(oom_kills))


def _command_line(words: list[str], assignments: tuple[str, ...]) -> list[str]:
    """Anything but a Python script is found and run as a shell would."""
    name = words[0]
    is_program = not name.endswith(_SCRIPT_SUFFIXES) and shutil.which(name)
    if name == "-" or (os.path.exists(name) and not is_program):
        if os.path.isdir(name) and not os.path.exists(os.path.join(name, "__main__.py")):
            raise Error(f"{name} is a folder with no __main__.py")
        return [interpreters.python_for_scripts(), *(["--"] if name.startswith("-") else []), *words]
    if shutil.which(name):
        return words
    # With its virtual environment not activated, hprof can be named by its path while its neighbours can't.
    if neighbour := shutil.which(name, path=os.path.dirname(sys.executable)):
        return [neighbour, *words[1:]]
    is_path = os.sep in name or name.endswith(_SCRIPT_SUFFIXES)
    missing = f"there is no file {name}" if is_path else f"there is no script or program {name}"
    if assignments and len(words) > 1 and not name.endswith(_SCRIPT_SUFFIXES):
        missing += f"; if it is part of --set {assignments[-1]}, leave out the space or use quotes"
    raise Error(missing)


def _start(arguments: list[str]) -> int:
    """Returns with every signal blocked, so that none is lost before the supervisor can pass it on."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, the exit status would be lost
    parent, (failure, report_failure) = os.getpid(), os.pipe()
    if pid := os.fork():
        os.close(report_failure)
        if cause := os.read(failure, 200):
            os.waitpid(pid, 0)
            raise Error(f"can't run {arguments[0]}: {cause.decode()}")
        return pid
    try:
        _die_with(parent)
        if on_child == signal.SIG_IGN:
            signal.signal(signal.SIGCHLD, on_child)
        _undo_python_signals()
        if os.environ.get("LISTEN_PID") == str(parent):  # systemd's sockets are meant for the program
            os.environ["LISTEN_PID"] = str(os.getpid())
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.execvp(arguments[0], arguments)
    except OSError as error:
        os.write(report_failure, str(error.strerror).encode())
    finally:
        os._exit(127)


def _die_with(parent: int) -> None:
    """SIGKILL is the one signal that the supervisor can't pass on."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        os.kill(os.getpid(), signal.SIGKILL)


def _undo_python_signals() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def _supervise(*facts: str) -> NoReturn:
    """This process shares the program's memory limit, so it sheds click and the plugins for the wait."""
    os.environ["HPROF"] = "0"
    os.execv(sys.executable, [sys.executable, "-I", "-S", _SUPERVISOR, *facts])

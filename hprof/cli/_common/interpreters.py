"""Which Python runs the program, and whether hprof can get into it. `hprof run` asks before it starts one."""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from typing import NamedTuple

from hprof.errors import Error
from hprof.imports.places import HOME
from hprof.notice import warn

_BORROWED = os.path.join(HOME, "hprof", "engine", "borrowed")
_PYTHON_NAME = re.compile(r"(python|pypy)[\d.]*[dt]?")
_TOOL_RECEIPTS = ("uv-receipt.toml", "pipx_metadata.json")
_PATIENCE_SECONDS = 30
# Python 2 can run this too.
_PROBE = """
import os, sys
sys.path = sys.path[sys.path.index(os.path.dirname(os.__file__)):]
import json, sysconfig
sites = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
has_hprof = any(os.path.exists(os.path.join(entry, "hprof_autostart.pth")) for entry in sites)
print("\\n" + json.dumps([sys.version_info[:2], sysconfig.get_config_var("EXT_SUFFIX"), has_hprof]))
"""


class _Access(NamedTuple):
    """With neither an hprof of its own nor an obstacle, a Python can borrow this one."""

    has_hprof: bool = False
    obstacle: str = ""
    cure: str = ""


def python_for_scripts() -> str:
    """hprof's own, unless hprof is installed by itself, as a tool, and the user has another Python active."""
    if os.path.basename(sys.argv[0]) != "hprof":
        return sys.executable  # `python -m hprof` has named one
    python = _active_python()
    # An environment that was made by hand has NumPy, which the system's Python may well lack.
    if python is None or not (_is_installed_as_a_tool() if _is_environment(python) else _has_receipt()):
        return sys.executable
    if not _is_environment(python) and (obstacle := _examine(python, "").obstacle):
        warn(f"no environment is active, so the program runs on hprof's own Python, not {python}: {obstacle}")
        return sys.executable
    return python


def make_way(arguments: list[str]) -> None:
    """Lend hprof to a Python that lacks it. Raises Error if the program is one that can't be profiled."""
    program = shutil.which(arguments[0]) or arguments[0]
    is_python = program == sys.executable or _is_python(program)
    if command := [program, *arguments[1:]] if is_python else _shebang(program):
        access = _examine(command[0], _flags(command[1:]))
        if access.obstacle:
            message = f"can't profile {command[0]}: {access.obstacle}; {access.cure}"
            if is_python:
                raise Error(message)
            warn(message)  # a launcher such as tox or poetry may go on to start a Python that can be
        elif not access.has_hprof:
            _lend()
            return
    # Which Pythons another kind of program will start is not known.
    if not is_python and _is_installed_as_a_tool():
        _lend()


def _lend() -> None:
    """The folder holds nothing but a sitecustomize.py, which takes the folder off `sys.path` again."""
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_BORROWED, os.environ.get("PYTHONPATH")]))
    os.environ["_HPROF_PYTHON"] = sys.executable


def _is_python(program: str) -> bool:
    return bool(_PYTHON_NAME.fullmatch(os.path.basename(program)))


def _is_own(python: str) -> bool:
    """An environment's Python is a link to the one that it was made from, so the folder tells them apart."""
    folders = os.path.dirname(os.path.abspath(python)), os.path.dirname(sys.executable)
    return os.path.samefile(*folders) and os.path.samefile(python, sys.executable)


def _is_environment(python: str) -> bool:
    prefix = os.path.dirname(os.path.dirname(python))
    return any(os.path.exists(os.path.join(prefix, name)) for name in ("pyvenv.cfg", "conda-meta"))


def _active_python() -> str | None:
    """What `python` means to the user, if that is not hprof's own."""
    folders = os.get_exec_path()
    if active := os.environ.get("VIRTUAL_ENV"):
        folders.insert(0, os.path.join(active, "bin"))
    found = (shutil.which(name, path=folder) for folder in folders for name in ("python", "python3"))
    python = next(filter(None, found), None)
    return None if python is None or _is_own(python) else python


def _has_receipt() -> bool:
    return any(os.path.exists(os.path.join(sys.prefix, name)) for name in _TOOL_RECEIPTS)


def _is_installed_as_a_tool() -> bool:
    """By uv or pipx, or by hand into an environment that holds nothing for a program to need."""
    if _has_receipt():
        return True
    if sys.prefix == sys.base_prefix:
        return False
    from importlib.metadata import distributions

    def plain(requirement: str) -> str:
        return re.split(r"[^\w.-]", requirement)[0].lower().replace("_", "-")

    needs = {plain(each.name or ""): each.requires or [] for each in distributions(path=[HOME])}
    waiting = [name for name in needs if name.partition("-")[0] in ("hprof", "pip", "setuptools", "wheel")]
    while waiting:
        waiting += map(plain, needs.pop(waiting.pop(), []))
    return not needs


def _shebang(program: str) -> list[str] | None:
    """The Python, and its flags, that a script's first line names."""
    try:
        with open(program, "rb") as file:
            line = os.fsdecode(file.readline(4096))
    except OSError:
        return None
    words = line[2:].split() if line.startswith("#!") else []
    for position, word in enumerate(words):
        if _is_python(word) and (python := shutil.which(word)):
            return [python, *words[position + 1 :]]
    return None


def _flags(arguments: list[str]) -> str:
    """The letters of the interpreter's own flags."""
    letters, words = "", iter(arguments)
    for word in words:
        if not (match := re.match(r"-(?!-?$)([^-cmWX]*)([cmWX]?)(.*)", word)):
            break
        letters += match[1]
        if match[2] in ("c", "m"):
            break
        if (match[2] and not match[3]) or word == "--check-hash-based-pycs":
            next(words, None)
    return letters


@cache
def _examine(python: str, flags: str) -> _Access:
    if "S" in flags:
        return _Access(obstacle="its flag -S skips the step in which hprof starts", cure="leave that out")
    if not os.path.exists(python) or _is_own(python):
        return _Access(has_hprof=True)
    try:
        answer = subprocess.check_output(
            [python, "-c", _PROBE],
            env=os.environ | {"HPROF": "0"},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_PATIENCE_SECONDS,
        )
        version, suffix, has_hprof = json.loads(answer.rstrip().rpartition(b"\n")[2])
    except (OSError, ValueError, TypeError, subprocess.SubprocessError):
        return _Access()  # running it will show what is wrong with it
    if has_hprof:
        return _Access(has_hprof=True)
    theirs, ours = "{}.{}".format(*version), "{}.{}".format(*sys.version_info)
    install = "install hprof in that environment"
    if tuple(version) < (3, 11):
        return _Access(obstacle=f"it is Python {theirs}", cure="hprof needs 3.11 or later")
    if theirs != ours:
        obstacle = f"it is Python {theirs}, and this hprof was installed for {ours}"
        return _Access(obstacle=obstacle, cure=f"{install}, or give uv tool or pipx `--python {theirs}`")
    if suffix != EXTENSION_SUFFIXES[0]:
        return _Access(obstacle=f"it is another build of Python {ours} than hprof's ({suffix})", cure=install)
    if flag := next((flag for flag in flags if flag in "IE"), None):
        obstacle = f"its flag -{flag} keeps out an hprof that is installed elsewhere"
        return _Access(obstacle=obstacle, cure=f"leave that out, or {install}")
    return _Access()

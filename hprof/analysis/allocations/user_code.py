"""Tells the user's own code from libraries, and picks the line of a stack that is worth showing."""

import os
import re
import sys
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from pathlib import PurePosixPath

from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Frame

_INSTALLED = re.compile(r"/(site|dist)-packages/")
_LAUNCHER = re.compile(
    r"(venv|/usr|/usr/local|\.local|envs/[^/]+)/bin/[^/.]+$"
)  # such as the script that starts gunicorn
_IMPORTER = "<frozen importlib._bootstrap"
_DEEPEST = 20


def _distributions_in(folder: str) -> set[str]:
    try:
        return {name.partition("-")[0].lower() for name in os.listdir(folder) if name.endswith(".dist-info")}
    except (OSError, ValueError):
        return set()


class UserCode:
    """Knows which files, modules and frames of one process are the user's own."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        process = contents.record("process")
        self._libraries = tuple(path.rstrip("/") + "/" for path in process.get("library_paths", ()) if path)
        self._program: str = process.get("program", "")
        self._known: dict[str, bool] = {}
        self._module_files: dict[str, str] = {}
        self._distributions: dict[str, set[str]] = {}

    @property
    def main_name(self) -> str:
        """What its author calls the module `__main__`."""
        return PurePosixPath(self._program).stem if self._program.endswith(".py") else "__main__"

    def add_module(self, module: str, file: str) -> None:
        if file:
            self._module_files[module] = file

    def is_user_file(self, file: str) -> bool:
        if file not in self._known:
            if file.startswith("<"):
                # Libraries generate code under such names too, dataclasses under "<string>".
                typed = file.startswith(("<stdin", "<python-input", "<ipython-input"))
                self._known[file] = typed or (file == "<string>" and self._program == "python -c")
            else:
                self._known[file] = not (
                    file.startswith(self._libraries)
                    or _INSTALLED.search(file)
                    or _LAUNCHER.search(file)
                    or self._is_in_a_distribution(file)
                )
        return self._known[file]

    def _is_in_a_distribution(self, file: str) -> bool:
        """`pip install --target` puts packages anywhere, each beside its metadata. This needs the files."""
        folder = "/"
        for name in file.split("/")[1:_DEEPEST] if file.startswith("/") else ():
            if folder not in self._distributions:
                self._distributions[folder] = _distributions_in(folder)
            if name.removesuffix(".py").lower() in self._distributions[folder]:
                return True
            folder += name + "/"
        return False

    def is_user(self, frame: Frame) -> bool:
        return not frame.native and bool(frame.file) and self.is_user_file(frame.file)

    def is_user_module(self, name: str) -> bool:
        """If its file is not known, then whether some stack has a file of the user's from that package."""
        package = name.partition(".")[0]
        if package in ("__main__", "__mp_main__"):
            return True
        if name in self._module_files:
            return self.is_user_file(self._module_files[name])
        return package not in sys.stdlib_module_names and package in self._user_packages

    def location(self, stack: Sequence[Frame]) -> Frame | None:
        """The innermost frame of the user's; else of an installed package; else in Python; else at all."""
        python = [frame for frame in stack if not frame.native]
        installed = (frame for frame in python if _INSTALLED.search(frame.file))
        return next(chain(filter(self.is_user, python), installed, python, stack), None)

    def is_library_import(self, stack: Sequence[Frame]) -> bool:
        """Whether the stack is of a library setting itself up."""
        for frame in stack:
            if frame.file.startswith(_IMPORTER):
                return True
            if self.is_user(frame):
                return False
        return False

    def is_callback(self, stack: Sequence[Frame]) -> bool:
        """Whether the user's code had a library call it back: a request handler or a task, say."""
        layers = "".join(
            "i" if frame.file.startswith(_IMPORTER) else "u" if self.is_user(frame) else "l"
            for frame in stack
            if not frame.native and frame.file != "<frozen runpy>"
        )
        return "i" not in layers and re.search("ul{3}", layers) is not None

    @cached_property
    def _user_packages(self) -> set[str]:
        texts = self._contents.table("symbols")["text"]
        files = (text for text in texts if text.endswith(".py") and self.is_user_file(text))
        return {part for file in files for part in file.removesuffix(".py").split("/")}

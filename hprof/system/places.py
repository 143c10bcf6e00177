"""Tells by a file's path whether it is a library's, a launcher, or the project's; and which module it is."""

import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Literal, NamedTuple

_SITE_FOLDER = re.compile(r".*/(site|dist)-packages/([^/]+\.egg/)?")
_USUAL_LAUNCHER = re.compile(r"(venv|/usr|/usr/local|\.local|envs/[^/]+)/bin/[^/.]+$")
_TYPED = ("<stdin", "<python-input", "<ipython-input")
_DEEPEST = 20

IMPORTER = "<frozen importlib._bootstrap"


class Place(NamedTuple):
    """`module` is the dotted name of an installed file, or of one in the standard library."""

    kind: Literal["project", "installed", "standard", "launcher"]
    module: str = ""


def is_within(module: str, packages: Iterable[str]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


class Places:
    """For the files of one process. Its environment need not exist here."""

    def __init__(self, process: Mapping[str, Any]) -> None:
        paths = (path.rstrip("/") + "/" for path in process.get("library_paths", ()) if path)
        self._libraries = tuple(paths)
        self._program: str = process.get("program", "")
        self._evidence: Mapping[str, Any] | None = process.get("application")
        targets = (self._evidence or {}).get("targets", {})
        self._targets = {folder.rstrip("/") + "/": names for folder, names in targets.items()}
        self._listed: dict[str, set[str]] = {}
        self.of = cache(self._place_of)

    def is_main(self, file: str) -> bool:
        """Whether it is the script that was run, or what was typed in its place."""
        if file.startswith("<"):
            # Libraries generate code under such names too, dataclasses under "<string>".
            return file.startswith(_TYPED) or (file == "<string>" and self._program == "python -c")
        return posixpath.basename(file) == self._program

    def _place_of(self, file: str) -> Place:
        if file.startswith("<") or not file:
            return Place("project" if self.is_main(file) else "standard")
        if folder := _SITE_FOLDER.match(file):
            return Place("installed", _module(file[folder.end() :]))
        if library := next((each for each in self._libraries if file.startswith(each)), None):
            return Place("standard", _module(file.removeprefix(library)))
        if self._is_launcher(file):
            return Place("launcher")
        if (inside := self._inside_a_target(file)) is not None:
            return Place("installed", _module(inside))
        return Place("project")

    def _is_launcher(self, file: str) -> bool:
        """The process has read its script. For any other file, and in older dumps, the folder must tell."""
        if self._evidence is not None and self.is_main(file):
            return bool(self._evidence.get("launcher"))
        prefix, bin_folder, name = posixpath.normpath(file).rpartition("/bin/")
        is_beside_packages = any(each.startswith(f"{prefix}/lib") for each in self._libraries)
        return bool(_USUAL_LAUNCHER.search(file) or (bin_folder and is_beside_packages and "/" not in name))

    def _inside_a_target(self, file: str) -> str | None:
        """`pip install --target` puts packages anywhere, each beside its metadata.

        A folder that the process did not know of at its start is looked at here, if it is here.
        """
        folder = "/"
        for name in file.split("/")[1:_DEEPEST] if file.startswith("/") else ():
            if folder not in self._listed:
                self._listed[folder] = _distributions_in(folder).union(self._targets.get(folder, ()))
            if name.removesuffix(".py").lower() in self._listed[folder]:
                return file.removeprefix(folder)
            folder += name + "/"
        return None


def _distributions_in(folder: str) -> set[str]:
    try:
        return {name.partition("-")[0].lower() for name in os.listdir(folder) if name.endswith(".dist-info")}
    except (OSError, ValueError):
        return set()


def _module(path: str) -> str:
    return path.partition(".")[0].removesuffix("/__init__").replace("/", ".")

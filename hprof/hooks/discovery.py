"""Finds the installed plugins: the entry points of the groups `hprof` and `hprof.analysis`.

importlib.metadata would do, but it doubles the start-up time of a profiled process, and loads some
sixty modules into the heap that is being measured.
"""

import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

from hprof.imports import own, places


class EntryPoint(NamedTuple):
    name: str
    target: str
    metadata_folder: str
    is_for_analysis: bool = False  # then a profiled process does not load it

    @property
    def is_bundled(self) -> bool:
        """Whether the plugin comes with hprof."""
        return os.path.basename(self.metadata_folder).partition("-")[0] == "hprof"

    def load(self) -> object:
        """The plugin: a module or another object, or a new instance if the target is a class."""
        module, _, attributes = self.target.partition("[")[0].partition(":")
        found: object = own.import_plugin(module.strip())
        for attribute in filter(None, attributes.strip().split(".")):
            found = getattr(found, attribute)
        return found() if isinstance(found, type) else found


def find_entry_points() -> list[EntryPoint]:
    """In the order of sys.path. Of two copies of a distribution, the first hides the second."""
    folders: dict[str, str] = {}
    for entry in [*sys.path, places.HOME] if own.is_borrowed else sys.path:
        try:
            names = os.listdir(entry or ".")
        except (OSError, TypeError, ValueError):
            continue
        for name in sorted(name for name in names if name.endswith((".dist-info", ".egg-info"))):
            distribution = name.rpartition(".")[0].partition("-")[0].lower().replace(".", "_")
            folders.setdefault(distribution, os.path.abspath(os.path.join(entry, name)))
    return [point for folder in folders.values() for point in _declared_in(folder)]


def _declared_in(folder: str) -> Iterator[EntryPoint]:
    try:
        with open(os.path.join(folder, "entry_points.txt"), "rb", buffering=0) as file:
            text = file.read().decode("utf-8", "replace")
    except OSError:
        return
    group = ""
    for line in map(str.strip, text.splitlines() if "[hprof" in text else ()):
        if line.startswith("["):
            group = line
        elif group in ("[hprof]", "[hprof.analysis]") and "=" in line and not line.startswith(("#", ";")):
            name, _, target = line.partition("=")
            yield EntryPoint(name.strip(), target.strip(), folder, group != "[hprof]")

"""The packages that the user has named as their own, with `--my-code` or `my_code`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from hprof.system.places import Places, is_within

_chosen: ContextVar[Sequence[str]] = ContextVar("my_code", default=())


@contextmanager
def choosing(names: Sequence[str]) -> Iterator[None]:
    """In this block, these names take the place of those in every file that is analysed."""
    token = _chosen.set(names)
    try:
        yield
    finally:
        _chosen.reset(token)


def names_for(process: Mapping[str, Any]) -> Sequence[str]:
    return _chosen.get() or process.get("my_code", ())


class Named:
    """`matched` has the names that one of the known `files` answers to, and `unknown` the others."""

    def __init__(self, names: Sequence[str], places: Places, files: Iterable[str]) -> None:
        self._places, self._files = places, set(files) if names else set()
        self._outer_folders = {name: self._project_folders(name) for name in names}
        self.matched = [name for name in names if any(self._has(name, file) for file in self._files)]
        self.unknown = [name for name in names if name not in self.matched]

    def has(self, file: str) -> bool:
        return any(self._has(name, file) for name in self.matched)

    def packages(self) -> set[str]:
        """The names that would have matched something, for a hint."""
        places = {file: self._places.of(file) for file in self._files}
        project = (file for file, place in places.items() if place.kind == "project")
        parts = {part for file in project for part in file.removesuffix(".py").split("/")}
        installed = (place.module for place in places.values() if place.kind == "installed")
        return (parts | {module.partition(".")[0] for module in installed}) - {""}

    def _has(self, name: str, file: str) -> bool:
        kind, module = self._places.of(file)
        if kind != "project":
            return is_within(module, [name.replace("-", "_")])
        folder = _folder_of(name, file)
        is_inside = folder is not None and folder not in self._outer_folders[name]
        return is_inside or f"/{file}".endswith(f"/{_as_path(name)}.py")

    def _project_folders(self, name: str) -> set[str]:
        """A project's folder often has its package's name, as in `shop/src/shop/`, and holds more than it."""
        folders = set(filter(None, (_folder_of(name, file) for file in self._files)))
        return {outer for outer in folders if any(each.startswith(outer) for each in folders - {outer})}


def _as_path(name: str) -> str:
    return name.replace("-", "_").replace(".", "/")


def _folder_of(name: str, file: str) -> str | None:
    above, folder, _ = f"/{file}".rpartition(f"/{_as_path(name)}/")
    return above + folder if folder else None

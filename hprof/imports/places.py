"""Which folders are the standard library's, which are hprof's, and which are the program's."""

import _imp
import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import PathFinder

HOME = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
"""The folder that hprof is installed in."""

STANDARD = os.path.dirname(getattr(os, "__file__", ""))
_STANDARD_FOLDERS = (STANDARD, *(entry for entry in sys.path if str(entry).endswith("lib-dynload")))


def standard_folders() -> list[str]:
    """Empty in a program that is frozen into one file."""
    return [folder for folder in _STANDARD_FOLDERS if folder in sys.path]


def find_standard(name: str) -> ModuleSpec | None:
    return PathFinder.find_spec(name, list(_STANDARD_FOLDERS))


def find_installed(name: str) -> ModuleSpec | None:
    """Beside hprof, else where packages are installed, and only then in the program's own folders."""
    sites = [entry for entry in sys.path if str(entry).endswith(("site-packages", "dist-packages"))]
    return find_in([HOME, *sites, *sys.path], name)


def find_in(folders: list[str], name: str) -> ModuleSpec | None:
    """A mere folder of that name does not count, since it hides no module."""
    spec = PathFinder.find_spec(name, folders) if folders else None
    return spec if spec and spec.origin else None


def origin_of(module: object) -> object:
    return getattr(getattr(module, "__spec__", None), "origin", None)


def is_built_in(name: str) -> bool:
    """No folder can hide such a module."""
    return name in sys.builtin_module_names or _imp.is_frozen(name)


def is_standard(name: str, module: object) -> bool:
    origin = str(origin_of(module))
    return any(origin.startswith(os.path.join(folder, name)) for folder in _STANDARD_FOLDERS)


def program_folders() -> list[str]:
    """Those that come before the standard library, such as the script's folder and PYTHONPATH."""
    ahead = sys.path[: sys.path.index(STANDARD)] if STANDARD in sys.path else []
    return [entry for entry in ahead if isinstance(entry, str)]


def script_folder() -> list[str]:
    """What the interpreter will put first on `sys.path` once `site` has run, if anything."""
    if not sys.orig_argv:  # it is embedded in another program
        return []
    script = sys.argv[0]
    if script in ("", "-", "-c", "-m"):
        return [] if sys.flags.safe_path else [""]
    try:
        script = os.path.realpath(script)
    except OSError:  # the current folder has been deleted
        return []
    if PathFinder.find_spec("__main__", [script]):  # a folder or a zip file
        return [script]
    return [] if sys.flags.safe_path else [os.path.dirname(script)]


def provided(folders: list[str], names: frozenset[str]) -> set[str]:
    """Those of `names` that an import would find in `folders`."""
    return {
        name
        for folder in folders
        for name in _candidates(folder, names)
        if not is_built_in(name) and find_in([folder], name)
    }


def _candidates(folder: str, names: frozenset[str]) -> frozenset[str]:
    try:
        return names.intersection(entry.partition(".")[0] for entry in os.listdir(folder or "."))
    except NotADirectoryError:  # a zip file
        return names
    except (OSError, ValueError):
        return frozenset()


def put_last_what_hides(libraries: frozenset[str]) -> None:
    """For hprof's own processes, which inherit the program's PYTHONPATH and current folder."""
    for folder in program_folders():
        if folder != HOME and provided([folder], sys.stdlib_module_names | libraries):
            sys.path.remove(folder)
            sys.path.append(folder)

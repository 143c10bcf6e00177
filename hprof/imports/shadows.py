"""Tells whether importing a module of the standard library would reach one of the program's instead."""

import os
import sys

from hprof.imports import places

_seen_path: list[str] = []
_hidden: set[str] = set()


def hidden_names() -> set[str]:
    """The standard library's names that the program's folders have a module for."""
    global _seen_path, _hidden
    if (folders := places.program_folders()) != _seen_path:
        _hidden, _seen_path = places.provided(folders, sys.stdlib_module_names), folders
    return _hidden


def is_misled(name: str, seen: set[str]) -> bool:
    """Also through the modules that it imports in turn, as `inspect` does `tokenize`, and that `token`."""
    top = name.partition(".")[0]
    if top not in sys.stdlib_module_names or places.is_built_in(top) or name in seen:
        return False
    if (loaded := sys.modules.get(top)) is not None and not places.is_standard(top, loaded):
        return True
    if top not in sys.modules and places.find_in(places.program_folders(), top):
        return True
    if name in sys.modules or not hidden_names():
        return False
    seen.add(name)
    return any(is_misled(other, seen) for other in (name.rpartition(".")[0], *_imported_by(name)))


def _imported_by(name: str) -> list[str]:
    """Read from the source's lines, since `ast` and `dis` may be among the names that are hidden."""
    stem = os.path.join(places.STANDARD, *name.split("."))
    is_package = os.path.isdir(stem)
    try:
        with open(os.path.join(stem, "__init__.py") if is_package else f"{stem}.py", "rb") as file:
            lines = file.read().decode(errors="replace").splitlines()
    except OSError:
        return []
    package = name if is_package else name.rpartition(".")[0]
    names, runs_at_import = [], True
    for line in lines:
        if line[:1].isalpha():
            runs_at_import = not line.startswith(("def ", "async ", "class ", "except", "if __name__"))
        match line.replace(",", " ").split() if runs_at_import else ():
            case ["import", *modules]:
                names += modules
            case ["from", module, "import", *members]:
                module = f"{package}{module}".rstrip(".") if module.startswith(".") else module
                names += [module, *(f"{module}.{member}" for member in members)]
    return names

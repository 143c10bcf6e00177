"""Labels the requests of Django, Flask, Starlette and FastAPI, and the tasks of Celery and Dask.

It imports none of them. It waits for the program to, and until then only this file is loaded.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import hprof

if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# Each module that is amended, with the file of this package and the function in it that does so.
_AMENDED = {
    "django.core.handlers.base": ("for_django", "amend"),
    "flask.app": ("for_flask", "amend"),
    "starlette.routing": ("for_starlette", "amend"),
    "fastapi.routing": ("for_starlette", "amend_fastapi"),
    "celery.app.task": ("for_celery", "amend"),
    "dask.local": ("for_dask", "amend_local"),
    "distributed.worker": ("for_dask", "amend_worker"),
}


class _Watcher:
    """On `sys.meta_path` while the plugin runs. It finds nothing itself."""

    def __init__(self) -> None:
        self.undoings: list[Callable[[], None]] = []
        self._asking: set[str] = set()  # another finder may ask all the others too

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _AMENDED or name in self._asking or self not in (finders := list(sys.meta_path)):
            return None
        self._asking.add(name)
        try:
            for finder in finders[finders.index(self) + 1 :]:  # those ahead have had their turn
                if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = _Loader(spec, self)  # type: ignore[assignment]
                    return spec
            return None
        finally:
            self._asking.discard(name)

    def amend(self, name: str, module: ModuleType) -> None:
        """A version that lacks what is looked for goes without labels."""
        file, function = _AMENDED[name]
        try:
            if self in sys.meta_path:
                amend = getattr(__import__(f"{__name__}.{file}", fromlist=[function]), function)
                self.undoings.extend(amend(module))
        except Exception:
            return


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, watcher: _Watcher) -> None:
        self._spec, self._watcher = spec, watcher
        self._real: Any = spec.loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._real
        self._real.exec_module(module)
        self._watcher.amend(self._spec.name, module)


_watcher = _Watcher()


@hprof.hookimpl
def hprof_start() -> None:
    sys.meta_path.insert(0, _watcher)
    for name in _AMENDED:
        if module := sys.modules.get(name):
            _watcher.amend(name, module)


@hprof.hookimpl
def hprof_stop() -> None:
    # A new list, since another thread's import may be going through the old one, and would skip a finder.
    sys.meta_path = [finder for finder in sys.meta_path if finder is not _watcher]
    while _watcher.undoings:
        _watcher.undoings.pop()()

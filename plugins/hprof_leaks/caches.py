"""Knows the one kind of cache whose bound can be read from a stack: a function under `lru_cache`."""

from __future__ import annotations

import functools
import sys
from types import ModuleType

import hprof
from hprof_leaks import thresholds as limits
from hprof_leaks.survivors import Function

_WRAPPER = type(functools.lru_cache(len))
_MOST_FILES = 4096


class FillingCaches:
    """Reads only namespaces, so that none of the program's code runs, and keeps none of its objects."""

    def __init__(self) -> None:
        self._modules: dict[str, str | None] = {}  # by file
        self._bytes: dict[Function, float] = {}

    def takes(self, sample: hprof.Sample, room_bytes: int | None) -> bool:
        """Whether the sample was allocated for a cache that is not full yet, and will stay harmless."""
        for frame in sample.stack:
            if not frame.native and (entries := self._entries(frame)) and 0 < entries[0] < entries[1]:
                key = frame.file, frame.function
                amount = self._bytes[key] = self._bytes.get(key, 0) + sample.size * sample.weight
                most: float = limits.LARGEST_CACHE_BYTES
                if room_bytes is not None:
                    most = min(most, amount + limits.CACHE_SHARE_OF_ROOM * room_bytes)
                if amount * entries[1] / entries[0] < most:
                    return True
        return False

    def _entries(self, frame: hprof.Frame) -> tuple[int, int] | None:
        """How many the function's cache has, and may have."""
        found: object = sys.modules.get(self._module_of(frame.file) or "")
        for name in frame.function.split("."):
            found = _namespace(found).get(name)
            if type(found) is staticmethod or type(found) is classmethod:
                found = found.__func__
        if type(found) is not _WRAPPER:
            return None
        info = found.cache_info()
        return None if info.maxsize is None else (info.currsize, info.maxsize)

    def _module_of(self, file: str) -> str | None:
        if file not in self._modules:
            if len(self._modules) > _MOST_FILES:
                self._modules.clear()
            for name, module in sys.modules.copy().items():
                if type(known := _namespace(module).get("__file__")) is str:
                    self._modules[known] = name
        return self._modules.setdefault(file, None)


def _namespace(owner: object) -> dict[str, object]:
    for kind in (ModuleType, type):
        if issubclass(type(owner), kind):
            namespace: dict[str, object] = vars(kind)["__dict__"].__get__(owner)
            return namespace
    return {}

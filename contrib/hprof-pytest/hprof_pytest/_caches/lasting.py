"""Finds and weighs live objects, without running any code of theirs but `__sizeof__`."""

import gc
import inspect
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from hprof_pytest._thresholds import MOST_VISITS

_LRU_CACHE: Any = type(cache(len))
_COLLECTIONS = (dict, list, tuple, set, frozenset, deque)
_DEPTH = 3  # as in module.Class.manager.registry


def attribute(value: object, names: Iterable[str]) -> Any:
    """None if it is not there."""
    for name in names:
        owner, value = value, inspect.getattr_static(value, name, None)
        if inspect.ismemberdescriptor(value) and not issubclass(type(owner), type):
            try:
                value = value.__get__(owner)
            except AttributeError:
                return None
    return value


class Lasting:
    """The objects that have a name of their own, which starts from a module or a shared fixture.

    An object that is one of many in a collection is not among them, since it may itself have leaked.
    """

    def __init__(self, fixtures: Callable[[], list[object]]) -> None:
        self._fixtures = fixtures
        self._modules: dict[str, ModuleType] = {}
        for name, module in list(sys.modules.items()):
            if issubclass(type(module), ModuleType):
                self._modules[f"<frozen {name}>"] = module
                if type(file := _namespace(module).get("__file__")) is str:
                    self._modules[file] = module

    def module(self, file: str) -> ModuleType | None:
        return self._modules.get(file)

    def instances(self, kind: type) -> list[object]:
        by_type = self._by_type
        return [each for found in by_type if type.__subclasscheck__(kind, found) for each in by_type[found]]

    def closures(self, file: str, function: str, variable: str) -> Iterator[object]:
        """The variable's value in each function that was made from that code."""
        for each in self._by_type[FunctionType]:
            code = each.__code__
            if code.co_qualname == function and code.co_filename == file and variable in code.co_freevars:
                yield from gc.get_referents(each.__closure__[code.co_freevars.index(variable)])

    def lru_caches(self, file: str, function: str) -> list[Any]:
        """Those around a function: one, or one for each object that has its own."""
        return self._lru_caches.get((file, function), [])

    @cached_property
    def _lru_caches(self) -> dict[tuple[str, str], list[Any]]:
        found = defaultdict(list)
        for wrapper in [each for each in gc.get_objects() if type(each) is _LRU_CACHE]:
            function = vars(wrapper).get("__wrapped__")
            function = function.__func__ if type(function) is MethodType else function
            if type(function) is FunctionType:
                found[function.__code__.co_filename, function.__code__.co_qualname].append(wrapper)
        return found

    @cached_property
    def _by_type(self) -> dict[type, list[Any]]:
        found: dict[type, list[Any]] = defaultdict(list)
        seen: set[int] = set()
        modules = set(self._modules.values())
        level = [*self._fixtures(), *(value for each in modules for value in list(_namespace(each).values()))]
        for _ in range(_DEPTH):
            values, level = level, []
            for value in values:
                kind = type(value)
                if gc.is_tracked(value) and kind not in _COLLECTIONS and id(value) not in seen:
                    seen.add(id(value))
                    found[kind].append(value)
                    if kind is not FunctionType:
                        level += list(_namespace(value).values())
        return found


def _namespace(value: object) -> Any:
    kind = type(value)
    try:
        return (type if issubclass(kind, type) else object).__getattribute__(value, "__dict__")
    except Exception:  # it has none, or is a proxy that makes one up
        return {}


def entries(container: object) -> list[object]:
    """Of a collection, or of the largest one in an object that wraps it."""
    parts = [container]
    if type(container) is _LRU_CACHE:
        return _lru_entries(container)
    if not issubclass(type(container), _COLLECTIONS):
        parts = list(_namespace(container).values()) or gc.get_referents(container)
    found: list[list[object]] = [[]]
    for part in parts:
        if issubclass(type(part), dict):
            found.append(list(dict.items(part)))  # type: ignore[arg-type]
        elif type(part) in _COLLECTIONS:
            found.append(list(part))  # type: ignore[call-overload]
    return max(found, key=len)


def _lru_entries(wrapper: Any) -> list[object]:
    *_, bound, count = wrapper.cache_info()
    held = [each for each in gc.get_referents(wrapper) if each is not vars(wrapper)]
    if bound is None:
        return max((entries(each) for each in held if type(each) is dict), key=len, default=[])
    # Each link gives its key and its result, and they come first.
    held = [each for each in held if not (type(each) is type and each.__module__ == "functools")]
    return list(zip(held[: 2 * count : 2], held[1 : 2 * count : 2], strict=False))


def sizes(values: list[object]) -> list[int]:
    """The bytes that each leads to, and no earlier one does, nor one by way of another."""
    parts = [value if type(value) is tuple else (value,) for value in values]
    seen, tops = set(), {id(part) for each in parts for part in each}
    found = []
    for own in parts:
        total, waiting = 0, list(own)
        while waiting:
            each = waiting.pop()
            if id(each) in seen or _is_shared(type(each)):
                continue
            seen.add(id(each))
            total += _size(each)
            if len(seen) < MOST_VISITS:
                waiting += (referent for referent in _referents(each) if id(referent) not in tops)
        found.append(total)
    return found


def _referents(value: Any) -> Iterable[object]:
    """The collector leaves out constants, and keys that are strings. A function's globals are shared."""
    if type(value) is FunctionType:
        return value.__code__, value.__closure__
    if type(value) is CodeType:
        return value.co_consts, value.co_names
    return [*gc.get_referents(value), *(dict.keys(value) if issubclass(type(value), dict) else ())]


def _is_shared(kind: type) -> bool:
    return issubclass(kind, (type, ModuleType, FrameType)) or str(kind.__module__).startswith("_pytest.")


def _size(value: object) -> int:
    try:
        return sys.getsizeof(value)
    except Exception:
        return 0

"""Looks for the evidence that memory belongs to a cache that fills once.

Memory is a one-time cache's if it was allocated on a miss, which the source of the stack's functions shows,
and if the live cache bears that out: it is now set, or it holds that memory under few keys or a small bound.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import hprof
from hprof_pytest import _thresholds as thresholds
from hprof_pytest._caches.lasting import Lasting, attribute, entries, sizes
from hprof_pytest._caches.misses import Miss, misses_before
from hprof_pytest._stacks import Stack, amount, is_own, tests_part


class Cache(NamedTuple):
    """The function that fills it, and its lookup. One that a decorator adds has no lookup to read."""

    file: str
    function: str
    miss: Miss | None


class Filled(NamedTuple):
    name: str
    is_own: bool
    samples: list[hprof.Sample]
    overhead: int  # the most that its keys and links may take, which its callers allocate


class _State(NamedTuple):
    name: str
    entries: list[object]
    is_bounded: bool = False
    is_spent: bool = False  # it can't miss again, so it does not matter who holds what the miss made


class Caches:
    """One look at the process. It keeps the caches' entries alive, so drop it soon."""

    def __init__(self, fixtures: Callable[[], list[object]]) -> None:
        self._fixtures = fixtures
        self._at: dict[hprof.Frame, list[Cache]] = {}
        self._states: dict[Cache, _State | None] = {}
        self._sizes: dict[Cache, list[int]] = {}

    def sort_out(
        self, samples: Sequence[hprof.Sample], enough: int
    ) -> tuple[list[hprof.Sample], dict[Cache, Filled]]:
        """One test's samples that no cache explains, and the caches. It stops when only `enough` is left."""
        under: dict[Cache, list[hprof.Sample]] = defaultdict(list)
        for sample in samples if amount(samples) > enough else ():
            for cache in self.on(sample.stack):
                under[cache].append(sample)
        rest, filled = {sample.id: sample for sample in samples}, {}
        for cache in sorted(under, key=lambda cache: (_is_method(cache.miss), -amount(under[cache]))):
            if amount(rest.values()) <= enough:
                break
            unexplained = [sample for sample in under[cache] if sample.id in rest]
            state = self._state(cache) if unexplained else None
            if state and self._fills_once(cache, state, amount(unexplained)):
                overhead = min(len(state.entries) * thresholds.KEY_BYTES, amount(unexplained) // 4)
                filled[cache] = Filled(state.name, is_own(cache.file), unexplained, overhead)
                for sample in unexplained:
                    del rest[sample.id]
        return list(rest.values()), filled

    def on(self, stack: Stack) -> dict[Cache, None]:
        """The caches that may have missed, outermost first."""
        return {cache: None for frame in reversed(tests_part(stack)) for cache in self._caches_at(frame)}

    def _caches_at(self, frame: hprof.Frame) -> list[Cache]:
        if frame not in self._at:
            misses: list[Miss | None] = [*misses_before(frame.file, frame.line)]
            function = attribute(self._lasting.module(frame.file), frame.function.split("."))
            if self._lasting.lru_caches(frame.file, frame.function):
                misses.insert(0, None)
            elif issubclass(type(function), cached_property):
                misses.insert(0, Miss(("self", frame.function.rpartition(".")[2]), False))
            self._at[frame] = [Cache(frame.file, frame.function, miss) for miss in misses]
        return self._at[frame]

    @cached_property
    def _lasting(self) -> Lasting:
        return Lasting(self._fixtures)

    def _fills_once(self, cache: Cache, state: _State, kept: int) -> bool:
        if state.is_spent:
            return True
        if cache not in self._sizes:
            self._sizes[cache] = sorted(sizes(state.entries), reverse=True)
        held, least = self._sizes[cache], kept * thresholds.HELD_SHARE
        if sum(held) < least:
            return False
        # The fewest keys that would explain it. An entry that is far larger than all of it is no part of it.
        fitting = [size for size in held if size * thresholds.HELD_SHARE <= kept]
        keys = next((count for count, total in enumerate(accumulate(fitting), 1) if total >= least), 0)
        most = thresholds.MOST_OWN_KEYS if is_own(cache.file) else thresholds.MOST_LIBRARY_KEYS
        return state.is_bounded or (keys / thresholds.HELD_SHARE if keys else len(held)) <= most

    def _state(self, cache: Cache) -> _State | None:
        if cache not in self._states:
            try:
                self._states[cache] = self._look_at(cache)
            except Exception:  # an odd object, or one that a thread is changing, is no evidence
                self._states[cache] = None
        return self._states[cache]

    def _look_at(self, cache: Cache) -> _State | None:
        module, miss = self._lasting.module(cache.file), cache.miss
        if module is None:
            return None
        if miss is None:
            wrappers = self._lasting.lru_caches(cache.file, cache.function)
            return _of_lru_caches(f"{module.__name__}.{cache.function}", wrappers)
        is_global = miss.names[0] in vars(module)
        values = [attribute(module, miss.names)] if is_global else self._values(module, cache, miss.names)
        values = list({id(value): value for value in values if _is_set(value)}.values())
        if not values:
            return None
        scope = [] if is_global else cache.function.split(".")[: -1 if _is_method(miss) else 1]
        name = ".".join([module.__name__, *scope, *miss.names[_is_method(miss) :]])
        if not miss.is_keyed:
            return _State(name, values, is_spent=is_global and miss.is_certain)
        found = [entry for value in values for entry in entries(value)]
        return _State(name, found, miss.is_bounded and len(found) <= thresholds.MOST_BOUND)

    def _values(self, module: object, cache: Cache, names: tuple[str, ...]) -> Iterator[object]:
        kind = attribute(module, cache.function.split(".")[:-1])
        owners: Sequence[object] = list(self._lasting.closures(cache.file, cache.function, names[0]))
        if names[0] in ("self", "cls") and isinstance(kind, type):
            owners = (
                self._lasting.instances(kind) if names[0] == "self" else [kind, *type.__subclasses__(kind)]
            )
        return (attribute(owner, names[1:]) for owner in owners)


def _of_lru_caches(name: str, wrappers: list[Any]) -> _State:
    _, misses, bound, count = wrappers[0].cache_info()
    is_alone = len(wrappers) == 1
    is_bounded = is_alone and bound is not None and (bound <= thresholds.MOST_BOUND or count == bound)
    found = [entry for wrapper in wrappers for entry in entries(wrapper)]
    return _State(name, found, is_bounded, is_spent=is_alone and misses == count == 1)


def _is_method(miss: Miss | None) -> bool:
    return miss is not None and miss.names[0] in ("self", "cls")


def _is_set(value: object) -> bool:
    return bool(value) if type(value) in (type(None), bool, int, str, bytes, dict, list, set, tuple) else True

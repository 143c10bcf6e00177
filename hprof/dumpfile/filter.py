"""Chooses samples, by the same rules in a running process and in a file."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from hprof.dumpfile.model import Frame, Labels, NativeName, Sample, Site, labelled
from hprof.dumpfile.schema import SAMPLE_KINDS, THREAD_STATES
from hprof.errors import Error

_CHOICES = {"kind": SAMPLE_KINDS, "state": THREAD_STATES}
_TYPES = {
    **dict.fromkeys(("pid", "thread_id", "interpreter_id", "time_origin_ns", "time_extent_ns"), int),
    **dict.fromkeys(("kind", "state", "heap", "function", "file"), str),
    "truncated": bool,
}


class FilterError(Error, ValueError):
    """A sample filter has a wrong name or value."""


class SampleFilter(NamedTuple):
    """A sample passes if it meets every condition that is not None.

    Each of the first six is the set of values allowed. `function` and `file` ask for one frame,
    anywhere in the stack, that has both: the name in full or after a dot, the path in full or after a
    slash. Time runs from the origin, included, for the extent; the origin is the process's start by default.
    `labels` has keys, each with the set of values allowed.
    """

    kind: frozenset[str] | None = None
    pid: frozenset[int] | None = None
    thread_id: frozenset[int] | None = None
    interpreter_id: frozenset[int] | None = None
    state: frozenset[str] | None = None
    heap: frozenset[str] | None = None
    truncated: bool | None = None
    function: str | None = None
    file: str | None = None
    time_origin_ns: int | None = None
    time_extent_ns: int | None = None
    labels: tuple[tuple[str, frozenset[str]], ...] | None = None

    @classmethod
    def of(cls, **conditions: object) -> "SampleFilter":
        """Check a user's conditions. Where a set is allowed, one value or any iterable will do."""
        checked: dict[str, Any] = {}
        for name, value in conditions.items():
            if name not in cls._fields:
                raise FilterError(f"samples have no filter {name!r}: choose from {', '.join(cls._fields)}")
            if value is None:
                continue
            if name == "labels":
                checked[name] = _checked_labels(value) or None
            elif name not in cls._fields[:6]:
                checked[name] = _checked(name, value)
            elif isinstance(value, Iterable) and not isinstance(value, str):
                checked[name] = frozenset(_checked(name, item) for item in value)
            else:
                checked[name] = frozenset([_checked(name, value)])
        return cls(**checked)

    def time_range(self, start_ns: int = 0) -> tuple[int, int]:
        """The first time that passes and the first that is too late, for a process started at `start_ns`."""
        if self.time_extent_ns is None:
            return self.time_origin_ns or 0, 1 << 64
        origin = start_ns if self.time_origin_ns is None else self.time_origin_ns
        return origin, origin + self.time_extent_ns

    def matches_stack(self, stack: Iterable[Frame]) -> bool:
        if self.function is None and self.file is None:
            return True
        return any(
            _is_named(frame.function, self.function) and _ends_with(frame.file, "/", self.file)
            for frame in stack
        )

    def matches_labels(self, labels: Labels) -> bool:
        return all(dict(labels).get(key) in values for key, values in self.labels or ())

    def part_of_site(self, site: Site, pid: int) -> Site | None:
        """For a site without samples: all of it, or its live bytes under the labels that pass, or None."""
        if not self._matches_site(site, pid):
            return None
        if self.labels is None:
            return site
        portions = tuple(each for each in site.labels if self.matches_labels(each[0]))
        if not portions:
            return None
        share = sum(amount for _, amount in portions) / sum(amount for _, amount in site.labels)
        live, count = round(site.live_bytes * share), round(site.live_count * share)
        error = round(site.live_error * share**0.5)
        return labelled(
            Site(site.stack, site.native, live, error, count, live, live, count, site.heap), portions
        )

    def _matches_site(self, site: Site, pid: int) -> bool:
        """It fails any condition that only a sample could be known to meet."""
        return (
            self._replace(kind=None, pid=None, heap=None, function=None, file=None, labels=None)
            == SampleFilter()
            and (self.kind is None or ("native" if site.native else "object") in self.kind)
            and (self.pid is None or pid in self.pid)
            and (self.heap is None or site.heap in self.heap)
            and self.matches_stack(site.stack)
        )

    def matches(self, sample: Sample, start_ns: int = 0) -> bool:
        first, too_late = self.time_range(start_ns)
        return (
            first <= sample.time_ns < too_late
            and (self.kind is None or sample.kind in self.kind)
            and (self.pid is None or sample.pid in self.pid)
            and (self.thread_id is None or sample.thread_id in self.thread_id)
            and (self.interpreter_id is None or sample.interpreter_id in self.interpreter_id)
            and (self.state is None or sample.state in self.state)
            and (self.heap is None or sample.heap in self.heap)
            and (self.truncated is None or sample.truncated == self.truncated)
            and self.matches_labels(sample.labels)
            and self.matches_stack(sample.stack)
        )


def passing_parts(sites: Iterable[Site], filters: Iterable[SampleFilter], pid: int) -> list[Site]:
    for each in filters:
        sites = [part for site in sites if (part := each.part_of_site(site, pid))]
    return list(sites)


def _is_named(function: str, wanted: str | None) -> bool:
    """A native function also goes by its symbol, and by what follows a `::`, with or without templates."""
    if wanted is None or not isinstance(function, NativeName):
        return _ends_with(function, ".", wanted)
    names = function, function.rpartition("<")[0].removesuffix("::") if function.endswith(">") else function
    return _ends_with(function.symbol, ".", wanted) or any(_ends_with(name, "::", wanted) for name in names)


def _ends_with(text: str, separator: str, wanted: str | None) -> bool:
    return wanted is None or text == wanted or text.endswith(separator + wanted)


def _checked_labels(labels: object) -> tuple[tuple[str, frozenset[str]], ...]:
    """A number stands for its text, as it does in `hprof.label`."""
    mistake = FilterError(f"the sample filter labels takes a dict of keys and their values, not {labels!r}")
    if not isinstance(labels, Mapping):
        raise mistake
    checked = {}
    for key, given in labels.items():
        values = (
            list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
        )
        if not isinstance(key, str) or not all(isinstance(value, str | int) for value in values):
            raise mistake
        checked[key] = frozenset(value if isinstance(value, str) else str(value) for value in values)
    return tuple(sorted(checked.items()))


def _checked(name: str, value: Any) -> object:
    wanted = _TYPES[name]
    if wanted is int and hasattr(value, "__index__"):
        value = value.__index__()
    if not isinstance(value, wanted):
        raise FilterError(f"the sample filter {name} takes {wanted.__name__}, not {value!r}")
    if name in _CHOICES and value not in _CHOICES[name]:
        raise FilterError(f"the sample filter {name} is one of {', '.join(_CHOICES[name])}, not {value!r}")
    if isinstance(value, int) and value < 0:
        raise FilterError(f"the sample filter {name} can't be negative, and is {value}")
    return value

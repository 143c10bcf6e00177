"""The flags that choose samples, shared by `report` and `export`."""

import functools
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from hprof.config.option import Option, parse
from hprof.dumpfile.schema import SAMPLE_KINDS, THREAD_STATES
from hprof.errors import Error

if TYPE_CHECKING:
    from hprof.analysis.allocations.profile import Thread

_NUMBER = click.IntRange(min=0)
_DURATION = Option("time", "duration", None, "")

# Each SampleFilter field, with its flag.
_FLAGS: dict[str, tuple[str, dict[str, Any], str]] = {
    "kind": ("--kind", {"type": click.Choice(SAMPLE_KINDS), "multiple": True}, "of this kind"),
    "pid": ("--pid", {"type": _NUMBER, "metavar": "PID", "multiple": True}, "of this process"),
    "thread_id": ("--thread", {"metavar": "NAME_OR_ID", "multiple": True}, "of this thread"),
    "interpreter_id": (
        "--interpreter",
        {"type": _NUMBER, "metavar": "ID", "multiple": True},
        "of this interpreter",
    ),
    "state": ("--state", {"type": click.Choice(THREAD_STATES), "multiple": True}, "of threads in this state"),
    "heap": ("--heap", {"metavar": "NAME", "multiple": True}, "in this heap"),
    "truncated": ("--truncated/--not-truncated", {"default": None}, "whose stack was, or was not, cut off"),
    "function": ("--function", {"metavar": "NAME"}, "with this function in their stack"),
    "file": ("--file", {"metavar": "PATH"}, "with this file in their stack"),
    "labels": ("--label", {"metavar": "KEY=VALUE", "multiple": True}, "with this label"),
    "time_origin_ns": (
        "--time-origin",
        {"metavar": "TIME"},
        "from then on: 30s after the start, -30s before the end, or a date and time",
    ),
    "time_extent_ns": ("--time-extent", {"metavar": "DURATION"}, "within this long of the origin"),
}


class Filters:
    """The filter flags that were given. False if there are none."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given = {name: value for name, value in given.items() if value not in (None, ())}
        self.resolve({})  # so that a wrong time is reported before a large dump is read

    def __bool__(self) -> bool:
        return bool(self._given)

    @property
    def pids(self) -> tuple[int, ...]:
        return tuple(self._given.get("pid", ()))

    @property
    def thread_names(self) -> list[str]:
        return [word for word in self._given.get("thread_id", ()) if not _is_id(word)]

    def resolve(self, process: Mapping[str, Any], threads: Iterable["Thread"] = ()) -> dict[str, Any]:
        """The conditions for a SampleFilter, with times placed by the dump's process record."""
        conditions = dict(self._given)
        if words := conditions.get("thread_id"):
            named = (each.thread_id for each in threads if each.name in words)
            conditions["thread_id"] = [*map(int, filter(_is_id, words)), *named]
        if "labels" in conditions:
            conditions["labels"] = _values_by_key(conditions["labels"])
        if "time_origin_ns" in conditions:
            conditions["time_origin_ns"] = max(_origin_ns(conditions["time_origin_ns"], process), 0)
        if "time_extent_ns" in conditions:
            try:
                conditions["time_extent_ns"] = _duration_ns(conditions["time_extent_ns"])
            except ValueError as error:
                raise Error(f"--time-extent {conditions['time_extent_ns']}: {error}") from None
        return conditions


def filter_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the filter flags to a command, which receives them as `filters`."""

    @functools.wraps(function)
    def command(*arguments: Any, **options: Any) -> Any:
        filters = Filters({name: options.pop(f"filter_{name}") for name in _FLAGS})
        return function(*arguments, filters=filters, **options)

    for name, (flag, settings, which) in reversed(_FLAGS.items()):
        click.option(flag, f"filter_{name}", help=f"Only samples {which}.", **settings)(command)
    return command


def _is_id(word: str) -> bool:
    return word.isdecimal() and len(word) < 100


def _values_by_key(labels: Iterable[str]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for label in labels:
        key, equals, value = label.partition("=")
        if not key or not equals:
            raise Error(f"--label {label}: expected a key and a value, such as 'endpoint=POST /quote'")
        values.setdefault(key, []).append(value)
    return values


def _duration_ns(text: str) -> int:
    return round(float(parse(_DURATION, text)) * 1e9)


def _origin_ns(text: str, process: Mapping[str, Any]) -> int:
    try:
        if text.startswith("-"):
            return int(process.get("time_ns", 0)) - _duration_ns(text[1:])
        if "-" in text.replace("e-", ""):
            return round(datetime.fromisoformat(text).timestamp() * 1e6) * 1000
        return int(process.get("start_ns", 0)) + _duration_ns(text)
    except (ValueError, OverflowError):
        expected = '"30s" after the start, "-30s" before the end, or a time such as 2030-01-31T12:00:00'
        raise Error(f"--time-origin {text}: expected {expected}") from None

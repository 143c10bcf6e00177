"""Makes labels from what the program passes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from hprof.labels import thresholds
from hprof.labels.sets import LabelSets

if TYPE_CHECKING:
    from collections.abc import Callable

_Function = TypeVar("_Function", bound="Callable[..., Any]")


class _IdleBlock:
    """Stands in for the core's type where the core does not load: another platform, or a subinterpreter."""

    def __init__(self, number: int) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...
    def _inner(self) -> list[int]:
        return []


def _begin() -> tuple[LabelSets, type]:
    try:
        from hprof.native import _core
    except ImportError:
        return LabelSets(lambda text: 0), _IdleBlock
    sets = LabelSets(_core.add_labels)
    return sets, _core.begin_labels(sets.merge)


_sets, _Base = _begin()
if TYPE_CHECKING:
    _Block = _IdleBlock
else:
    _Block = _Base


class Label(_Block):
    """A context manager and a decorator. Any number of threads and tasks may use one at once."""

    __slots__ = ("_number",)

    def __init__(self, number: int) -> None:
        self._number = number

    def __reduce__(self) -> tuple[object, ...]:
        """cloudpickle sends it with a function that it decorates, to a process with other numbers."""
        return _unpickled, (dict(_sets.labels_of(self._number)),)

    def __call__(self, function: _Function) -> _Function:
        from hprof.labels.decorator import decorated

        return decorated(function, self)  # type: ignore[no-any-return]


_remembered: dict[tuple[tuple[str, object], ...], Label] = {}


def label(**labels: str | int) -> Label:
    """Put these labels on what is allocated inside a `with` block, or by a function that this decorates.

    They are added to the labels that are already there, and follow the context, as a `ContextVar` does.
    """
    given = tuple(labels.items())
    try:
        return _remembered[given]
    except (KeyError, TypeError):
        pass
    number = _sets.number({_checked_key(key): _text_of(key, value) for key, value in given})
    made = Label(number)
    if len(_remembered) < thresholds.MOST_REMEMBERED and _sets.is_exactly(number, labels):
        _remembered[given] = made
    return made


def _unpickled(labels: dict[str, str]) -> Label:
    return label(**labels)


def _checked_key(key: str) -> str:
    if not 0 < len(key) <= thresholds.LONGEST_KEY or "=" in key or not key.isprintable():
        raise ValueError(
            f"a label's key has 1 to {thresholds.LONGEST_KEY} printable characters and no '=', "
            f"unlike {key[:100]!r}"
        )
    return key


def _text_of(key: str, value: object) -> str:
    """A value may come from outside, so any text will do. It is made short, and safe to print."""
    if not isinstance(value, str | int):
        raise TypeError(f"the label {key} takes a str or an int, not {type(value).__name__}")
    text = (str.__str__(value) if isinstance(value, str) else str(value))[: thresholds.LONGEST_VALUE + 1]
    if not text.isprintable():
        text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return text if len(text) <= thresholds.LONGEST_VALUE else text[: thresholds.LONGEST_VALUE - 1] + "…"

"""Frames, sites and samples: the same values whether they come from a running process or a file."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self, TypeVar

Labels = tuple[tuple[str, str], ...]  # keys and values, in the order of the keys
Portions = tuple[tuple[Labels, int], ...]  # the bytes under each set of labels


class NativeName(str):
    """A native function's readable name, which still knows its `symbol`."""

    symbol: str

    @classmethod
    def of(cls, symbol: str, name: str) -> "NativeName":
        made = cls(name)
        made.symbol = symbol
        return made


class Frame(NamedTuple):
    """One level of a stack. A native frame has its library as `file`, and line 0."""

    function: str
    file: str
    line: int
    native: bool = False


class Labelled:
    """For a named tuple with `labels`. They are no field, since a program may unpack the tuple."""

    labels: Any = ()

    def _replace(self, **changes: Any) -> Self:
        labels = changes.pop("labels", self.labels)
        return labelled(super()._replace(**changes), labels)  # type: ignore[misc, no-any-return]

    __replace__ = _replace


_Labelled = TypeVar("_Labelled", bound=Labelled)


def labelled(new: _Labelled, labels: Labels | Portions) -> _Labelled:
    if labels:
        new.labels = labels
    return new


class _Site(NamedTuple):
    stack: tuple[Frame, ...]
    native: bool
    live_bytes: int
    live_error: int
    live_count: int
    peak_bytes: int
    allocated_bytes: int
    allocated_count: int
    heap: str = "python"


class Site(Labelled, _Site):
    """The estimated allocations of one stack, innermost frame first.

    `live_error` is the standard error of `live_bytes`; `peak_bytes` is the most that this site held.
    `labels` divides the live bytes among sets of labels, most first. It is empty if none of them has a label.
    """

    labels: Portions


class _Sample(NamedTuple):
    kind: str
    time_ns: int
    pid: int
    thread_id: int
    interpreter_id: int
    state: str
    stack: tuple[Frame, ...]
    truncated: bool
    id: int = 0
    heap: str = "python"
    address: int = 0
    size: int = 0
    weight: float = 1.0


class Sample(Labelled, _Sample):
    """A live allocation (`kind` "object" or "native") or one look at a thread (`kind` "stack").

    `state` is what the thread was doing: "python", "native", "gc" or "waiting".
    `weight` is the number of allocations that the sample stands for.
    """

    labels: Labels


def labels_in(text: bytes) -> Labels:
    """From the form that the core and a recorder file have: keys and values, each ending in a zero byte."""
    words = text.decode(errors="replace").split("\0")
    return tuple(zip(words[:-1:2], words[1:-1:2], strict=False))


def portions_of(amounts: Iterable[tuple[Labels, int]], live_bytes: int) -> Portions:
    """They add up to `live_bytes`: too many are scaled down, and the rest has no labels."""
    sums: dict[Labels, int] = {}
    for labels, amount in amounts:
        if labels and amount:
            sums[labels] = sums.get(labels, 0) + amount
    if not sums:
        return ()
    whole = max(sum(sums.values()), live_bytes)
    sums = {labels: amount * live_bytes // whole for labels, amount in sums.items()}
    sums[()] = live_bytes - sum(sums.values())
    return tuple(sorted((each for each in sums.items() if each[1]), key=lambda each: (-each[1], each[0])))

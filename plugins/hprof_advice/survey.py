"""A sample of the heap by size, from which each kind of advice works, so that none reads all the objects."""

from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import hprof

from . import thresholds

Array: TypeAlias = NDArray[Any]

_BATCH = 1 << 18
_GOLDEN = 0.6180339887498949  # its multiples fall evenly, and in step with no pattern in the data


class Edge(IntEnum):
    """The kinds of reference, as in the dump format."""

    ATTRIBUTE = 1
    SLOT = 2
    ITEM = 6
    KEY = 7
    VALUE = 8
    TYPE = 10
    WEAK = 11


class Piece(NamedTuple):
    """A change, the objects that it is about, and the `groups` of objects whose bytes it promises."""

    kind: str
    saving: float
    nodes: Array
    groups: frozenset[int]
    finding: str
    change: str


class Sample(NamedTuple):
    """Each of the `nodes` stands for `weight` objects of one `type`."""

    type: str
    nodes: Array
    weight: Array
    size: Array

    def where(self, is_kept: Array) -> "Sample":
        return Sample(self.type, self.nodes[is_kept], self.weight[is_kept], self.size[is_kept])


class Survey:
    """`least` is the smallest saving that is worth telling."""

    def __init__(self, heap: hprof.Inspection, least: float) -> None:
        self.heap, self.least = heap, least
        version = str(heap.record("process").get("python"))
        self.python = ".".join(version.split(".")[:2])  # such as 3.11
        # Without a GIL every object has a longer header, and a container has none for the collector.
        self.extra_header_bytes = 16 * version.endswith("t")
        self._interval = least / thresholds.SAMPLES

    def groups(self, *types: str) -> Iterator[Sample]:
        """A sample of each group of such objects that is large enough to matter."""
        return (each for each in self._by_group if each.type in types)

    def types(self) -> Iterator[Sample]:
        """A sample of each such type, wherever its objects are."""
        numbers: dict[str, int] = {}
        return self._split(np.array([numbers.setdefault(each, len(numbers) + 1) for each in self._types]))

    def piece(
        self, kind: str, saving: float, nodes: Array, finding: str, change: str, also: Array | None = None
    ) -> Piece:
        """It promises bytes of the groups of `nodes`, and of those of `also`."""
        every = nodes if also is None else np.concatenate([nodes, also])
        groups = frozenset(np.unique(self.heap.column("group", every)).tolist()) - {0}
        return Piece(kind, saving, nodes, groups, finding, change)

    def the(self, part: Sample, whole: Sample, what: str) -> str:
        """Such as "the 1,200 lists in ROWS[…]", "80% of the 1,200 lists in ROWS[…]" or "the list ROWS"."""
        count = int(self.heap.column("group_count", part.nodes[:1])[0])
        if is_one(part):
            return f"the {what} {self.heap.place(part.nodes)}"
        some = (
            f"{len(part.nodes):,}"
            if (part.weight == 1).all()
            else f"{part.weight.sum() / whole.weight.sum():.0%}"
        )
        is_all = some in ("100%", f"{count:,}")
        return f"{'' if is_all else f'{some} of '}the {count:,} {what}s in {self.heap.place(part.nodes)}"

    def items(self, lists: Sample) -> tuple[Array, Array]:
        """Some items of each list, in order, and for each the position of its list."""
        most = max(thresholds.ITEMS // max(len(lists.nodes), 1), thresholds.LEAST_ITEMS)
        found = self.heap.references(lists.nodes, most)
        is_item = found["kind"] == Edge.ITEM
        return found["target"][is_item], found["source"][is_item]

    @cached_property
    def has_all_items(self) -> bool:
        """A simplified dump lacks the references to None and to small numbers."""
        return not self.heap.record("options").get("simplify")

    @cached_property
    def _nodes(self) -> Array:
        count = self.heap.record("end").get("objects", -1) + 1 or len(self.heap.column("size"))
        limits = np.minimum(np.arange(1, _BATCH + 1) * _GOLDEN % 1 * self._interval, 2**32 - 1).astype(
            np.int64
        )
        batches = (
            (start, self.heap.column("size", range(start, min(start + _BATCH, count))))
            for start in range(0, count, _BATCH)
        )
        nodes = np.concatenate(
            [np.flatnonzero(some > limits[: len(some)]) + start for start, some in batches]
        )
        rooted: Array = nodes[self.heap.column("rooted", nodes)]
        return rooted

    @cached_property
    def _types(self) -> Array:
        return self.heap.column("type", self._nodes)

    @cached_property
    def _by_group(self) -> list[Sample]:
        return list(self._split(self.heap.column("group", self._nodes)))

    def _split(self, keys: Array) -> Iterator[Sample]:
        """Small groups count too: most of what a list saves, for one, is in its numbers."""
        sizes = self.heap.column("size", self._nodes)
        mass = np.maximum(sizes, self._interval)
        for rows in rows_by(keys, mass, self.least / 10):
            weight = mass[rows] / sizes[rows]
            if len(rows) > thresholds.SAMPLES:
                ends = mass[rows].cumsum()
                step = ends[-1] / thresholds.SAMPLES
                points = np.arange(thresholds.SAMPLES)
                picks, counts = np.unique(
                    ends.searchsorted((points + points * _GOLDEN % 1) * step), return_counts=True
                )
                rows = rows[picks]
                weight = np.where(sizes[rows] >= 2 * step, 1, counts * step / sizes[rows])
            yield Sample(self._types[rows[0]], self._nodes[rows], weight, sizes[rows])


def rows_by(keys: Array, amounts: Array, least: float) -> Iterator[Array]:
    """The rows of each key, but 0, whose amounts add up to at least so much."""
    distinct, key_of = np.unique(keys, return_inverse=True)
    sums = np.bincount(key_of, amounts, len(distinct))
    return (np.flatnonzero(key_of == each) for each in np.flatnonzero((sums >= least) & (distinct != 0)))


def is_one(sample: Sample) -> bool:
    return len(sample.nodes) == 1 and bool(sample.weight[0] == 1)


def block(size: Any) -> Any:
    """What the allocator gives for a request of so many bytes."""
    return (size + 15) // 16 * 16


def sums(rows: Array, amounts: Array, count: int) -> Array:
    """The sum of the amounts of each of `count` rows."""
    return np.bincount(rows, amounts, count)


def total(amounts: Array, sample: Sample) -> str:
    """The sum over all the objects that the sample stands for. An estimate has two digits."""
    amount = round(float(amounts @ sample.weight))
    return f"{amount:,}" if (sample.weight == 1).all() else f"about {round(amount, 2 - len(str(amount))):,}"


def counted(count: int, what: str) -> str:
    return f"{count:,} {what}{'' if count == 1 else 's'}"

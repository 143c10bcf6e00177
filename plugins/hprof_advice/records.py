"""Many dicts that each have a table of the same keys."""

from collections.abc import Iterator

import numpy as np

from . import thresholds
from .duplicates import Copies
from .slots import slotted_bytes
from .survey import Edge, Piece, Sample, Survey, block, counted, sums


def same_keys(survey: Survey) -> Iterator[Piece]:
    for sample in survey.groups("dict"):
        if sample.weight.sum() >= thresholds.LEAST_RECORDS:
            yield from _same_keys(survey, sample)


def _same_keys(survey: Survey, whole: Sample) -> Iterator[Piece]:
    heap = survey.heap
    lengths = heap.column("length", whole.nodes)
    sample = whole.where((lengths > 0) & (lengths <= thresholds.MOST_FIELDS))
    found = heap.references(sample.nodes)
    keys, source = (found[column][found["kind"] == Edge.KEY] for column in ("target", "source"))
    if not len(keys) or (heap.column("type", keys) != "str").any():
        return
    # A key that only its dict has may be a copy, as when each is parsed apart. It goes by its length.
    is_own = heap.column("refcount", keys) == 1
    if is_own.mean() > 1 - thresholds.NEARLY_ALL and not Copies(heap).have_few_values(keys[is_own]):
        return
    marks = np.where(is_own, -heap.column("length", keys), keys).astype(np.float64)
    count = len(sample.nodes)
    shapes, shape_of = np.unique(sums(source, marks * np.abs(marks), count), return_inverse=True)
    is_alike = shape_of == sums(shape_of, sample.weight, len(shapes)).argmax()
    alike = sample.where(is_alike)
    if alike.weight.sum() < whole.weight.sum() * thresholds.NEARLY_ALL:
        return
    fields = int(heap.column("length", alike.nodes[:1])[0])
    own_keys = sums(source, block(heap.column("size", keys)) * is_own, count)[is_alike]
    saving = (block(alike.size) + own_keys - slotted_bytes(fields)) @ alike.weight
    finding = f"{survey.the(alike, whole, 'dict')} have the same {counted(fields, 'key')}"
    change = "Make each an instance of a class with `__slots__`, such as a `@dataclass(slots=True)`."
    yield survey.piece("same_keys", saving, alike.nodes, finding, change, keys[is_own & is_alike[source]])

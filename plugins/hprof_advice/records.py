"""Many objects that each have a table of the same fields: instances without `__slots__`, and dicts."""

from collections.abc import Iterator

import numpy as np

import hprof

from . import thresholds
from .duplicates import Copies
from .survey import Array, Edge, Piece, Sample, Survey, block, counted, sums

_BASES_WITH_SLOTS = ("object", "Generic", "Protocol", "ABC")
_INSTANCE_BYTES_IN_3_11 = 56


def slots(survey: Survey) -> Iterator[Piece]:
    for sample in survey.types():
        if "." in sample.type and sample.weight.sum() >= thresholds.LEAST_RECORDS:
            yield from _slots(survey, sample)


def _slots(survey: Survey, sample: Sample) -> Iterator[Piece]:
    heap, count = survey.heap, len(sample.nodes)
    found = heap.references(sample.nodes, 2 * thresholds.MOST_FIELDS)
    source, target, kind, name = (found[column] for column in ("source", "target", "kind", "name"))
    is_dict, is_field = (name == "__dict__") & (kind == 0), np.isin(kind, (Edge.ATTRIBUTE, Edge.SLOT))
    classes = target[kind == Edge.TYPE]
    if not len(classes) or not (is_dict | (kind == Edge.ATTRIBUTE)).any():
        return
    in_slots = sums(source, kind == Edge.SLOT, count)
    in_dict = sums(source[is_dict], heap.column("length", target[is_dict]), count)
    each = in_slots + np.maximum(sums(source, kind == Edge.ATTRIBUTE, count), in_dict)
    fields = max(int(each.max()), len(set(name[is_field].tolist())))
    now = _instance_bytes(heap, sample.size) + sums(
        source[is_dict], block(heap.column("size", target[is_dict])), count
    )
    saving = (now - _slotted_bytes(fields)) @ sample.weight
    if (
        saving < survey.least
        or fields > thresholds.MOST_FIELDS
        or not (own := _own_classes(heap, classes[0]))
    ):
        return
    many = len(heap.find(sample.type))
    saving *= many / sample.weight.sum()
    bases = f", and to its base{'s' * (len(own) > 2)} {', '.join(own[1:])}" if own[1:] else ""
    finding = f"the {many:,} {own[0]} objects, as in {heap.place(sample.nodes)}, have no `__slots__`"
    change = f"Add `__slots__` to the class {own[0]}{bases}. For a dataclass, write `@dataclass(slots=True)`."
    yield Piece("slots", saving, sample.nodes, frozenset(), finding, change)


def _own_classes(heap: hprof.Inspection, node: int) -> list[str]:
    """The names of a class and of its bases. None if one is a library's, which would keep the dict."""
    found = heap.references(node)
    classes = heap.references(found["target"][found["name"] == "__mro__"])["target"]
    named = zip(classes.tolist(), heap.column("name", classes).tolist(), strict=True)
    own = [(each, name) for each, name in named if name not in _BASES_WITH_SLOTS]
    return [name.rpartition(".")[2] for _, name in own] if all(heap.is_yours(each) for each, _ in own) else []


def _instance_bytes(heap: hprof.Inspection, size: Array) -> Array:
    """An instance's size includes its values. Only in Python 3.11 are both blocks rounded up."""
    is_apart = str(heap.record("process").get("python")).startswith("3.11")
    first = np.minimum(size, _INSTANCE_BYTES_IN_3_11 * is_apart)
    amounts: Array = block(first) + block(size - first)
    return amounts


def _slotted_bytes(fields: int) -> int:
    """The collector's header, the object's, and a pointer for each field."""
    return int(block(32 + 8 * fields))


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
    saving = (block(alike.size) + own_keys - _slotted_bytes(fields)) @ alike.weight
    finding = f"{survey.the(alike, whole, 'dict')} have the same {counted(fields, 'key')}"
    change = "Make each an instance of a class with `__slots__`, such as a `@dataclass(slots=True)`."
    yield survey.piece("same_keys", saving, alike.nodes, finding, change, keys[is_own & is_alike[source]])

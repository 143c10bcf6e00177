"""Many instances without `__slots__`, and what else must change for their class to work with them."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

import hprof

from . import thresholds
from .survey import Array, Edge, Piece, Sample, Survey, block, sums

_BASES_WITH_SLOTS = ("object", "Generic", "Protocol", "ABC")
_INSTANCE_BYTES_IN_3_11 = 56
_BATCH = 1 << 18
_WEAK_TYPES = ("weakref.ReferenceType+", "weakref.ProxyType", "weakref.CallableProxyType")
# The descriptors that keep their result in an instance's dict, such as functools.cached_property.
_NEEDS_DICT = re.compile("cached_?property|lazy_?property|memoized_?property|reify", re.IGNORECASE)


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
    now = _instance_bytes(survey, sample.size) + sums(
        source[is_dict], block(heap.column("size", target[is_dict])), count
    )
    if (now - slotted_bytes(fields)) @ sample.weight < survey.least or fields > thresholds.MOST_FIELDS:
        return
    own = _own_classes(heap, classes[0])
    members = [_members(heap, each) for each in own]
    lacking = [each for each, names in zip(own, members, strict=True) if "__slots__" not in names]
    if not lacking or any(_NEEDS_DICT.search(kind) for names in members for kind in names.values()):
        return
    every = heap.find(sample.type)
    is_weak = _is_any_weakly_held(heap, every)
    words = fields + is_weak * (1 if survey.python == "3.11" else 2)
    saving = (now - slotted_bytes(words)) @ sample.weight * len(every) / sample.weight.sum()
    title, *names = (each.rpartition(".")[2] for each in heap.column("name", [own[0], *lacking]))
    bases = [each for each, node in zip(names, lacking, strict=True) if node != own[0]]
    to_bases = f"its base{'s' * (len(bases) > 1)} {', '.join(bases)}"
    finding = f"the {len(every):,} {title} objects, as in {heap.place(sample.nodes)}, have "
    if lacking[0] == own[0]:
        finding += "no `__slots__`"
        change = f"Add `__slots__` to the class {title}{f', and to {to_bases}' * bool(bases)}."
    else:
        finding += "a base with no `__slots__`"
        change = f"Add `__slots__` to {to_bases}."
    if any("__dataclass_fields__" in names for names in members):
        change += f" For a dataclass, write `@dataclass(slots=True{', weakref_slot=True' * is_weak})`."
    if is_weak:
        change += (
            " One of the classes must list `__weakref__`, since there are weak references to the objects."
        )
    if defaults := _defaults(members, set(name[kind == Edge.ATTRIBUTE].tolist())):
        change += (
            f" Set {', '.join(defaults)} only in `__init__`: a class attribute can't share a slot's name."
        )
    if (heap.column("length", _attribute(heap, own, "__bases__")) > 1).any():
        change += " Of several bases, all but one must have `__slots__ = ()`."
    if is_dict.any():
        change += " Code that uses their `__dict__` or `vars()` must change too."
    yield Piece("slots", saving, sample.nodes, frozenset(), finding, change)


def _attribute(heap: hprof.Inspection, nodes: Array, name: str) -> Array:
    found = heap.references(nodes)
    targets: Array = found["target"][found["name"] == name]
    return targets


def _own_classes(heap: hprof.Inspection, node: int) -> Array:
    """A class and its bases. None if one is a library's, which would keep the dict."""
    found = heap.references(_attribute(heap, np.array([node]), "__mro__"))
    classes = found["target"][found["kind"] == Edge.ITEM]
    own: Array = classes[~np.isin(heap.column("name", classes), _BASES_WITH_SLOTS)]
    return own if all(heap.is_yours(each) for each in own) else own[:0]


def _members(heap: hprof.Inspection, node: int) -> dict[str, str]:
    """The names that a class defines, each with the type of its value."""
    found = heap.references(_attribute(heap, np.array([node]), "__dict__"))
    return dict(zip(found["name"], heap.column("type", found["target"]), strict=True))


def _defaults(members: list[dict[str, str]], fields: set[str]) -> list[str]:
    """The fields that are class attributes too. A dataclass removes its own."""
    plain = {name for names in members if "__dataclass_fields__" not in names for name in names}
    return [f"`{name}`" for name in sorted(plain & fields - {""})]


def _is_any_weakly_held(heap: hprof.Inspection, nodes: Array) -> bool:
    for name in _WEAK_TYPES:
        with suppress(hprof.Error):  # the dump has no such type
            holders = heap.find(name)
            for start in range(0, len(holders), _BATCH):
                found = heap.references(holders[start : start + _BATCH])
                if np.isin(found["target"][found["kind"] == Edge.WEAK], nodes).any():
                    return True
    return False


def _instance_bytes(survey: Survey, size: Array) -> Array:
    """An instance's size includes its values. Only in Python 3.11 are both blocks rounded up."""
    first = np.minimum(size, _INSTANCE_BYTES_IN_3_11 * (survey.python == "3.11"))
    amounts: Array = block(first) + block(size - first)
    return amounts


def slotted_bytes(fields: int) -> int:
    """The collector's header, the object's, and a pointer for each field."""
    return int(block(32 + 8 * fields))

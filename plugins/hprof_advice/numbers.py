"""Lists whose numbers are each an object."""

from collections.abc import Iterator

import numpy as np

from . import thresholds
from .survey import Piece, Sample, Survey, block, is_one, sums, total

_ARRAY_BYTES = 80
_SHORT_INT_BYTES, _LONG_INT_BYTES = 32, 36  # with up to 60 bits, and with up to 90


def number_lists(survey: Survey) -> Iterator[Piece]:
    for whole in survey.groups("list", "tuple") if survey.has_all_items else ():
        lengths = survey.heap.column("length", whole.nodes)
        if (lengths >= thresholds.LEAST_NUMBERS).any():
            yield from _number_lists(survey, whole.where(lengths >= thresholds.LEAST_NUMBERS), whole)


def _number_lists(survey: Survey, sample: Sample, whole: Sample) -> Iterator[Piece]:
    heap, count = survey.heap, len(sample.nodes)
    items, source = survey.items(sample)
    types, sizes, refcounts = (heap.column(name, items) for name in ("type", "size", "refcount"))
    is_float, plain = types == "float", sizes.astype(np.int64) - survey.extra_header_bytes
    is_number = is_float | ((types == "int") & (plain <= _LONG_INT_BYTES))
    seen, own = sums(source, is_number, count), sums(source, block(sizes) * (refcounts == 1), count)
    fits = (seen > 0) & (sums(source, ~is_number, count) == 0)
    if not fits.any():
        return
    lists, is_in = sample.where(fits), fits[source]
    # The interpreter keeps one of each small int for ever. A list of just one is yet to be filled.
    is_small = not refcounts[is_in].any() and not is_float[is_in].any() and len(np.unique(items[is_in])) > 1
    code, width = ("d", 8) if is_float[is_in].any() else ("h", 2) if is_small else ("q", 8)
    lengths = heap.column("length", lists.nodes)
    now = block(lists.size) + own[fits] / seen[fits] * lengths
    saving = (now - _ARRAY_BYTES - block(width * lengths)) @ lists.weight
    if saving < now @ lists.weight / 2:  # its numbers are held elsewhere too, and would stay
        return
    numbers = total(lengths, lists)
    finding = (
        f"{survey.the(lists, whole, lists.type)} {'has' if is_one(lists) else 'have'} {numbers} "
        f"{'numbers' if code == 'd' else 'small ints' if is_small else 'ints'}"
        f"{'' if is_small else ', each an object'}"
    )
    proviso = ", if they stay so small" * is_small
    proviso += ", if they fit in 64 bits" * bool(code == "q" and (plain[is_in] > _SHORT_INT_BYTES).any())
    change = f'Keep them in an `array.array("{code}")` or a NumPy array{proviso}.'
    if lists.type == "tuple":
        change += " An array can't be a dict's key or a set's member: there, use its `.tobytes()`."
    yield survey.piece("numbers", saving, lists.nodes, finding, change)

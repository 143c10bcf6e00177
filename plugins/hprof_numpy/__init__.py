"""Tells the heap walk what NumPy arrays own, since they hide it from the collector. Never imports NumPy.

The offsets are those of NumPy's ABI, in numpy/ndarraytypes.h.
"""

import hprof

_Field = hprof.TypeLayout.Field

_HEAD = object.__basicsize__  # larger in a free-threaded build
_DATA, _DIMENSIONS, _SHAPE, _BASE, _DTYPE, _FLAGS = (_HEAD + offset for offset in (0, 8, 16, 32, 40, 48))
_OWNS_DATA = _Field(_FLAGS, width=4, mask=0x4)
_HOLDS_OBJECTS = _Field(_DTYPE, _HEAD + 12, width=4, equals=17)  # NPY_OBJECT
# NumPy 1 keeps a dtype's alignment, never 0, where NumPy 2 has the unused half of its flags.
_IS_NUMPY_1 = _Field(_DTYPE, _HEAD + 20, width=4)
_ITEM_SIZE_1, _ITEM_SIZE_2 = _Field(_DTYPE, _HEAD + 16, width=4), _Field(_DTYPE, _HEAD + 24)


def _buffer(item_size: _Field | int, *when: _Field, holds_references: bool = False) -> hprof.TypeLayout:
    """A view owns no data, so each buffer is charged once."""
    return hprof.TypeLayout(
        "numpy.ndarray",
        when=[_OWNS_DATA, *when],
        buffer=_Field(_DATA),
        items=_Field(_SHAPE),
        dimensions=_Field(_DIMENSIONS, width=4),
        item_size=item_size,
        holds_references=holds_references,
    )


@hprof.hookimpl
def hprof_type_layouts() -> list[hprof.TypeLayout]:
    return [
        hprof.TypeLayout("numpy.ndarray", references={"base": _Field(_BASE), "dtype": _Field(_DTYPE)}),
        _buffer(8, _HOLDS_OBJECTS, holds_references=True),
        _buffer(_ITEM_SIZE_1, _IS_NUMPY_1),
        _buffer(_ITEM_SIZE_2),
        hprof.TypeLayout("numpy.void", references={"dtype": _Field(_HEAD + 16), "base": _Field(_HEAD + 32)}),
    ]

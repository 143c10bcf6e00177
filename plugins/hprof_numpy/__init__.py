"""Tells the heap walk what NumPy arrays own, since they hide it from the collector. Never imports NumPy.

The offsets are those of NumPy's ABI, in numpy/ndarraytypes.h.
"""

import hprof

_Field = hprof.TypeLayout.Field

_DATA, _DIMENSIONS, _SHAPE, _BASE, _DTYPE, _FLAGS = 16, 24, 32, 48, 56, 64
_OWNS_DATA = _Field(_FLAGS, width=4, mask=0x4)
_HOLDS_OBJECTS = _Field(_DTYPE, 28, width=4, equals=17)  # NPY_OBJECT
# NumPy 1 keeps a dtype's alignment, never 0, where NumPy 2 has the unused half of its flags.
_IS_NUMPY_1 = _Field(_DTYPE, 36, width=4)
_ITEM_SIZE_1, _ITEM_SIZE_2 = _Field(_DTYPE, 32, width=4), _Field(_DTYPE, 40)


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
        hprof.TypeLayout("numpy.void", references={"dtype": _Field(32), "base": _Field(48)}),
    ]

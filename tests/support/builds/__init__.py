"""What differs between CPython with the GIL and free-threaded CPython."""

import sys

import pytest

FREE_THREADED = "t" in sys.abiflags
HEADER = object.__basicsize__  # 16 bytes with the GIL, and 32 without
PYTHONS_ALLOCATOR = "mimalloc" if FREE_THREADED else "pymalloc"
# Variables with which free-threaded Python gives freed pages back as promptly as the other kind does.
FREED_AT_ONCE = {"MIMALLOC_PURGE_DELAY": "0"} if FREE_THREADED else {}


def with_gil_only(reason):
    return pytest.mark.skipif(FREE_THREADED, reason=f"without the GIL, {reason}")


needs_objects_in_malloc = with_gil_only("Python has no block in libc's malloc")
needs_untouched_bytes = with_gil_only("`bytes(size)` writes to all its pages")


def allocators(*names):
    """Values of PYTHONMALLOC, as parameters."""
    return [pytest.param(name, marks=[needs_objects_in_malloc] * name.startswith("malloc")) for name in names]

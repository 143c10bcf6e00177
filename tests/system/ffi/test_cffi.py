"""Calls through cffi, which has its own copy of libffi, are seen in both directions."""

import pytest

from running import python


@pytest.mark.parametrize("library", [None, "libc.so.6"])
def test_malloc_and_free(tmp_path, library):
    source = f"""
        import cffi, hprof

        def sizes():
            return [each.size for each in profiler.sampler.samples(kind="native") if each.size > 1 << 20]

        profiler, ffi = hprof.start(), cffi.FFI()
        ffi.cdef("void *malloc(size_t); void free(void *);")
        libc = ffi.dlopen({library!r})
        block, owned = libc.malloc(50 << 20), ffi.new("char[]", 40 << 20)
        assert sorted(size >> 20 for size in sizes()) == [40, 50], sizes()
        libc.free(block)
        del owned
        assert sizes() == []
    """
    python(tmp_path, source)

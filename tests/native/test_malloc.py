"""Native blocks are seen once, however they are made, and go when they are freed."""

import ctypes.util
import os
import random
import struct
from pathlib import Path

import pytest

from builds import PYTHONS_ALLOCATOR, allocators
from libraries import compile_library

PT_LOAD, PT_GNU_EH_FRAME = 1, 0x6474E550

EVERY_FORM = """
    if sys.argv[2] == "before":
        library = Library(LIBRARY)
    profiler = start()
    library = Library(LIBRARY)
    forms = "malloc calloc realloc reallocarray aligned_alloc memalign valloc posix_memalign variable"
    for form in forms.split():
        for release in (library.release, library.release_by_variable):
            block = getattr(library, f"by_{form}")(3 * MIB)
            [sample] = large_blocks()
            assert (sample.address, sample.size) == (block, 3 * MIB), form
            assert native_names(sample)[0] == f"by_{form}", sample
            assert sample.stack[0].file == LIBRARY and sample.stack[-1].function == "<module>"
            release(block)
            assert sizes() == [], form
"""


@pytest.mark.parametrize("loaded", ["before", "after"])
def test_every_form(check, loaded):
    check(EVERY_FORM, loaded)


@pytest.mark.parametrize("flags", [["-Wl,-z,lazy", "-Wl,--hash-style=sysv"], ["-fno-plt"]], ids=str)
def test_other_ways_of_linking(check, build, flags):
    check(EVERY_FORM, "before", library=build(f"liblinked{len(flags)}.so", *flags))


def test_under_a_preloaded_jemalloc(check):
    jemalloc = ctypes.util.find_library("jemalloc") or pytest.skip("jemalloc is not installed")
    source = """
    process = Library(None)
    block = process._Znwm(5 * MIB)
    assert sizes() == [5 * MIB]
    process._ZdlPvm(block, 5 * MIB)
    assert sizes() == []
    """
    check(EVERY_FORM + source, "after", env={"LD_PRELOAD": jemalloc})


def test_resizing(check):
    check("""
        profiler, library = start(), Library(LIBRARY)
        block = library.by_malloc(MIB)
        [before] = large_blocks()
        block = library.resize(block, 40 * MIB)
        [after] = large_blocks()
        assert (after.id, after.address, after.size) == (before.id, block, 40 * MIB)
        assert library.resize(block, 1 << 62) is None and sizes() == [40 * MIB]
        library.resize(block, 0)
        assert sizes() == []
    """)


def test_mappings(check):
    check("""
        import mmap
        profiler, library = start(), Library(LIBRARY)
        library.reserve(64 * MIB)
        assert sizes() == []
        pages = ctypes.memset(library.remap(library.by_mmap(MIB), MIB, 8 * MIB), 1, 8 * MIB)
        assert mapped_bytes() == 8 * MIB
        library.unmap(pages + MIB, 2 * MIB)
        assert mapped_bytes() == 6 * MIB
        library.unmap(pages, MIB), library.unmap(pages + 3 * MIB, 5 * MIB)
        assert mapped_bytes() == 0
        pages = library.share(8 * MIB)
        library.unmap(pages + MIB, 2 * MIB)
        assert sizes() == [MIB, 5 * MIB]
        library.unmap(pages, MIB), library.unmap(pages + 3 * MIB, 5 * MIB)
        with mmap.mmap(-1, 2 * MIB):
            assert sizes() == [2 * MIB]
        with open("data", "w+b") as file:
            file.truncate(2 * MIB)
            with mmap.mmap(file.fileno(), 0) as mapped:
                mapped.resize(4 * MIB)
                assert sizes() == []
    """)


def test_mappings_through_a_preloaded_wrapper(check, build, tmp_path):
    wrapper = compile_library(Path(__file__).parent / "programs" / "mmap_wrapper.c", tmp_path / "wrapper.so")
    source = """
        profiler = start()
        for path in (LIBRARY, sys.argv[2]):
            ctypes.memset(Library(path).by_mmap(MIB), 1, MIB)
        assert mapped_bytes() == 2 * MIB
    """
    calls_mmap64 = build("libmmap64.so", "-D_FILE_OFFSET_BITS=64", "-Wl,-z,now")
    check(source, calls_mmap64, env={"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {wrapper}".strip()})


def test_a_mapping_that_was_no_sample_is_seen_once_it_grows(check):
    check("""
        library = Library(LIBRARY)
        pages = library.by_mmap(4096)
        profiler = start()
        ctypes.memset(library.remap(pages, 4096, 8 * MIB), 1, 8 * MIB)
        assert mapped_bytes() == 8 * MIB
    """)


@pytest.mark.parametrize("allocator", allocators(PYTHONS_ALLOCATOR, "malloc"))
def test_python_memory_is_not_native_too(check, allocator):
    source = """
        profiler = start()
        kept = [bytes(size) for size in (100, 1000) for _ in range(20_000)], bytearray(8 * MIB)
        sites = profiler.sampler.sites()
        assert sum(site.allocated_bytes for site in sites if site.native) < MIB // 4
        assert 28 * MIB < sum(site.live_bytes for site in sites) < 33 * MIB
    """
    check(source, env={"PYTHONMALLOC": allocator})


def test_small_blocks_are_estimated(check):
    check("""
        profiler, library = start(), Library(LIBRARY)
        blocks = (pointer * 200_000)()
        sites = profiler.sampler.sites
        live = lambda: sum(site.live_bytes for site in sites() if site.stack[0].function == "many")
        library.many(blocks, len(blocks), 100)
        assert 18e6 < live() < 22e6, live()
        library.release_many(blocks, len(blocks), 0)
        assert live() == 0
    """)


def test_ctypes_also_with_functions_from_before_the_start(check):
    check("""
        early = Library(None)
        early.free(early.malloc(1))
        profiler, late = start(), Library("libc.so.6")
        for maker in (early, late):
            for releaser in (early, late):
                block = maker.malloc(MIB)
                assert sizes() == [MIB]
                releaser.free(block)
                assert sizes() == []
        block = late.strdup(b"x" * MIB)
        assert "strdup" in native_names(large_blocks()[0])[0]
        late.free(block)
        assert sizes() == []
    """)


def test_frames_are_the_same_once_they_are_known(check):
    check("""
        profiler, library = start(), Library(LIBRARY)
        for turn in range(4):
            for name in ("by_helpers", "by_other_helpers", "by_alloca"):
                block = getattr(library, name)(MIB, 64 + 512 * turn)
                names = native_names(large_blocks()[0])
                expected = ["hidden_inner", *["hidden_outer"] * (name != "by_alloca"), name]
                assert names[: len(expected)] == expected and "(unknown)" not in names, names
                library.release(block)
        assert profiler.counters()["native.stacks_failed"] == 0
    """)


def test_a_frame_whose_size_varies_is_not_followed_off_the_stack(check, tmp_path):
    source = """
        profiler = start()
        assert Library(LIBRARY).run()
        assert native_names(large_blocks()[0])[:2] == ["with_array", "large_then_small"]
    """
    program = Path(__file__).parent / "programs" / "varying_frame.c"
    check(source, library=compile_library(program, tmp_path / "libvarying.so"))


def test_a_damaged_unwind_table_ends_the_frames(check, library, tmp_path):
    whole, chance = library.read_bytes(), random.Random(1)
    segments_at, count = struct.unpack_from("32xQ16xH", whole)
    segments = [struct.unpack_from("I4xQ16xQ", whole, segments_at + 56 * n) for n in range(count)]
    [table] = [offset for kind, offset, _ in segments if kind == PT_GNU_EH_FRAME]
    end = min(offset + size for kind, offset, size in segments if kind == PT_LOAD and offset + size > table)
    for n in range(100):
        damaged = bytearray(whole)
        for _ in range(1 + n):
            damaged[chance.randrange(table, end)] = chance.randrange(256)
        (tmp_path / f"libdamaged{n}.so").write_bytes(damaged)
    check("""
        profiler, depths = start(), set()
        for n in range(100):
            library = Library(f"./libdamaged{n}.so")
            block = library.by_helpers(MIB)
            names = native_names(large_blocks()[0])
            assert names[0] == "hidden_inner", names
            depths.add(len(names))
            library.release(block)
        assert min(depths) == 1 and max(depths) > 3
    """)


def test_a_stripped_function_is_named_by_its_offset(check, build):
    source = """
        profiler = start()
        Library(LIBRARY).by_helpers(MIB)
        inner, outer, exported = native_names(large_blocks()[0])[:3]
        assert 0 < int(inner, 16) < int(outer, 16) < os.path.getsize(LIBRARY) and exported == "by_helpers"
    """
    check(source, library=build("libstripped.so", "-s"))


def test_a_thread_that_python_does_not_know(check):
    check("""
        profiler = start()
        Library(LIBRARY).by_thread(MIB)
        [sample] = large_blocks()
        assert sample.thread_id != os.getpid() and sample.stack[0].function == "in_thread"
        assert all(frame.native for frame in sample.stack)
    """)


def test_all_is_put_back_at_stop(check):
    check("""
        def protections():
            lines = open("/proc/self/maps")
            return [line.split()[:2] for line in lines if LIBRARY in line or "/libc.so" in line]

        library = Library(LIBRARY)
        real, before = library.address_of_calloc(), protections()
        for _ in range(2):
            profiler = start()
            late = Library(None)
            late.malloc
            assert library.address_of_calloc() != real and protections() == before
            library.by_malloc(MIB)
            assert sizes() == [MIB]
            profiler.stop()
            assert library.address_of_calloc() == real and protections() == before
            late.free(late.malloc(MIB))
        profiler = start(sampling_native=False)
        assert library.address_of_calloc() == real
    """)

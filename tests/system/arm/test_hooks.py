"""The hooks in import tables, and the native stacks of what they see."""

import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(3600)  # the first test waits for the build

SOURCE = Path(__file__).parents[2] / "native/programs/allocate.c"
# A block of 3 MiB is so far above the interval that it is always a sample.
PRELUDE = """
import ctypes, os, sys, hprof
MIB = 1 << 20

class Library(ctypes.CDLL):
    def __getattr__(self, name):
        function = self[name]
        function.restype = ctypes.c_void_p
        return lambda *values: function(*(ctypes.c_void_p(v) if isinstance(v, int) else v for v in values))

def start():
    return hprof.start({"sampling.interval": "4KiB", "oom.enabled": False})

def large_blocks():
    return [each for each in profiler.sampler.samples(kind="native") if each.size >= 3 * MIB]
"""
LINKINGS = {
    "now": ["-Wl,-z,now,-z,relro"],
    "lazy": ["-Wl,-z,lazy,--hash-style=sysv", "-mbranch-protection=none"],
    "no_plt": ["-fno-plt", "-mbranch-protection=pac-ret+b-key"],
    "guarded": ["-Wl,-z,force-bti", "-nostartfiles"],
}


def check(guest, folder, source, **options):
    done = guest.python(folder, PRELUDE + textwrap.dedent(source), **options)
    assert (done.stdout, done.stderr) == ("checked\n", "")


def test_every_form_is_seen_however_the_library_was_linked_and_all_is_put_back(
    guest, cross_compile, tmp_path
):
    for name, flags in LINKINGS.items():
        for when in ("early", "late"):
            cross_compile(SOURCE, tmp_path / f"{when}_{name}.so", *flags)
    source = f"""
        def protections():
            lines = open("/proc/self/maps")
            return [line.split()[:2] for line in lines if "/early_" in line or "/libc.so" in line]

        early = [Library(f"./early_{{name}}.so") for name in {list(LINKINGS)}]
        real, before = early[0].address_of_calloc(), protections()
        profiler = start()
        late = [Library(f"./late_{{name}}.so") for name in {list(LINKINGS)}]
        forms = "malloc calloc realloc reallocarray aligned_alloc memalign valloc posix_memalign variable"
        for library in early + late:
            for form in forms.split():
                block = getattr(library, f"by_{{form}}")(3 * MIB)
                [sample] = large_blocks()
                assert (sample.address, sample.size) == (block, 3 * MIB), (library, form)
                assert sample.stack[0].function == f"by_{{form}}", sample
                library.release(block)
                assert large_blocks() == [], (library, form)
        assert early[0].address_of_calloc() != real and protections() == before
        assert profiler.counters()["native.imports_not_patched"] == 0
        profiler.stop()
        assert early[0].address_of_calloc() == real and protections() == before
        print("checked")
    """
    check(guest, tmp_path, source)


def test_the_loader_still_sees_its_caller_and_hands_out_hooks(guest, cross_compile, tmp_path):
    """These hooks are in assembly."""
    (tmp_path / "private").mkdir()
    cross_compile(SOURCE, tmp_path / "private/libhidden.so")
    cross_compile(SOURCE, tmp_path / "libopener.so", "-Wl,-rpath,$ORIGIN/private")
    source = """
        early = Library(None)
        early_malloc = early.malloc
        profiler, opener = start(), Library("./libopener.so")
        handle = opener.open_library(b"libhidden.so")
        assert handle and opener.find_default(b"by_thread") and not opener.find_next(b"by_thread")
        function = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)
        makers = [function(opener.find(handle, name)) for name in (b"by_malloc", b"malloc")]
        for make in [*makers, early_malloc]:
            block = make(3 * MIB)
            assert [sample.address for sample in large_blocks()] == [block], make
            early.free(block)
            assert large_blocks() == []
        print("checked")
    """
    check(guest, tmp_path, source)


def test_native_stacks_lead_to_the_python_line(guest, cross_compile, tmp_path):
    builds = {
        "unsigned": ["-mbranch-protection=none"],
        "signed": [],
        "b_key": ["-mbranch-protection=pac-ret+leaf+b-key"],
        "optimised": [
            "-O2",
            "-fomit-frame-pointer",
            "-fno-inline",
            "-fno-optimize-sibling-calls",
            "-fno-ipa-icf",
        ],
    }
    for name, flags in builds.items():
        cross_compile(SOURCE, tmp_path / f"{name}.so", *flags)
    source = f"""
        def stack_of(function, *arguments):
            block = function(3 * MIB, *arguments)
            [sample] = large_blocks()
            library.release(block)
            is_whole = any("/_ctypes." in frame.file for frame in sample.stack)
            return [frame.function for frame in sample.stack], is_whole

        profiler = start()
        for name in {list(builds)}:
            library = Library(f"./{{name}}.so")
            for _ in range(2):  # the second time, the frames are known
                names, is_whole = stack_of(library.by_helpers)
                assert names[:3] == ["hidden_inner", "hidden_outer", "by_helpers"], (name, names)
                assert is_whole and names[-2:] == ["stack_of", "<module>"], (name, names)
                names, is_whole = stack_of(library.by_alloca, 5000)
                assert names[:2] == ["hidden_inner", "by_alloca"] and is_whole, (name, names)
            names, _ = stack_of(library.by_thread)
            assert names[0] == "in_thread" and len(names) > 1, (name, names)
        assert profiler.counters()["native.stacks_failed"] == 0
        [sample] = profiler.stack_sampler.sample()
        assert [frame.function for frame in sample.stack] == ["<module>"]
        print("checked")
    """
    check(guest, tmp_path, source)

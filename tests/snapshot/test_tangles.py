"""Whatever shape native memory has, a dump grows only in step with it, and the walk keeps to the heap."""

import sysconfig
from pathlib import Path

import pytest

from hprof.dumpfile.read import read
from libraries import compile_library
from running import python

PROGRAMS = Path(__file__).parent / "programs"
PRELUDE = """
import hprof, tangles
hprof.start({"sampling.interval": "16KiB", "oom.enabled": False, "dump.peak": False})
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    source, folder = PROGRAMS / "tangles.c", tmp_path_factory.mktemp("tangles")
    compile_library(source, folder / "tangles.so", "-I", sysconfig.get_path("include"))
    return folder


def dump_after(source, folder, site):
    python(folder, f"{PRELUDE}{source}\nhprof.snapshot('heap.hpdump')", env={"PYTHONPATH": site})
    return read(folder / "heap.hpdump")


def test_a_list_that_all_its_members_lead_to_is_not_written_for_each(tmp_path, site):
    rows = dump_after("tangles.family(20_000)", tmp_path, site).table("hidden").rows
    assert 20_000 <= rows < 5 * 20_000


def test_a_long_chain_of_holders_is_found_whole(tmp_path, site):
    assert 5000 <= dump_after("tangles.chain(5000)", tmp_path, site).table("hidden").rows < 6000


def test_a_word_that_may_be_a_type_is_not_followed_into_a_file(tmp_path, site):
    source = """
import ctypes, os
file = ctypes.CDLL(None).memfd_create(b"device", 0)
os.truncate(file, 4096)
page, is_resident = ctypes.c_void_p(tangles.mapped(file)), ctypes.create_string_buffer(1)
hprof.snapshot("heap.hpdump")
print(ctypes.CDLL(None).mincore(page, ctypes.c_size_t(4096), is_resident), is_resident.raw[0] & 1)
"""
    assert python(tmp_path, PRELUDE + source, env={"PYTHONPATH": site}).stdout == "0 0\n"


def test_blocks_whose_sizes_are_guessed_are_not_read_once_for_each(tmp_path, site):
    rows = dump_after("LIST = tangles.arena(4000)", tmp_path, site).table("native_pointers").rows
    assert 4000 <= rows < 50 * 4000


def test_untouched_pages_stay_untouched(tmp_path, site):
    size = 1 << 20
    dump = dump_after(f"BUFFERS = [tangles.reserved({size}) for _ in range(8)]", tmp_path, site)
    assert dump.table("native_pointers").rows >= 16
    assert sum(each > 0.95 * size for _, each in dump.record("spaces")["untouched"]) >= 8


def test_a_dump_with_no_room_to_follow_pointers_is_whole(tmp_path, site):
    """The limit goes up until the objects themselves just fit. A hard limit stays, so each has a child."""
    source = """
import itertools, os, resource
LIST = tangles.arena(4000)
hprof.snapshot("roomy.hpdump")
for room in itertools.count(1):
    if os.fork() == 0:
        try:
            mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (mapped + room * 2**19,) * 2)
            hprof.snapshot("tight.hpdump")
            os._exit(0)
        finally:
            os._exit(1)
    if os.wait()[1] == 0:
        break
    assert room < 64
"""
    python(tmp_path, PRELUDE + source, env={"PYTHONPATH": site})
    tight, roomy = (read(tmp_path / f"{name}.hpdump") for name in ("tight", "roomy"))
    assert tight.record("end")["objects"] > 0
    assert tight.table("native_pointers").rows < 4000 <= roomy.table("native_pointers").rows


def test_a_walk_in_the_process_does_not_search_untouched_memory_for_a_header(tmp_path, site):
    source = f"""
import ctypes, mmap, seccomp
size = 8 << 20
stack = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
stack.madvise(mmap.MADV_NOHUGEPAGE)
start = ctypes.addressof(ctypes.c_char.from_buffer(stack))
{PRELUDE}
HOLDERS = tangles.range_at(start + size - 64), tangles.arena(10)
seccomp.answer_forks(seccomp.REFUSE)
hprof.snapshot("heap.hpdump")
pages = ctypes.create_string_buffer(size // mmap.PAGESIZE)
assert ctypes.CDLL(None).mincore(ctypes.c_void_p(start), ctypes.c_size_t(size), pages) == 0
print(sum(each & 1 for each in pages.raw))
"""
    done = python(tmp_path, source, env={"PYTHONPATH": f"{site}:{PROGRAMS}"})
    assert 1 <= int(done.stdout) < 16

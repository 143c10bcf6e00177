"""Native memory is charged to the object whose removal frees it, whatever kind of pointers lead there."""

import ctypes.util
import json
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import hprof
from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.dumpfile.read import read
from libraries import compile_library
from running import python

MIB = 1 << 20
SHAPES = [
    *("wide_then_deep", "tree", "hash_table", "wide_array", "arena", "intrusive_list", "of_another_thread"),
    *("low_tags", "high_tags", "past_headers", "slices", "pythons_allocator", "own_allocator"),
]
PRELUDE = """
import ctypes, json, sys, hprof
MIB = 1 << 20
library = ctypes.PyDLL(sys.argv[1])

class Handle(ctypes.c_void_p):
    pass

def make(name, *arguments):
    function = library[name]
    function.restype = Handle
    return function(*(ctypes.c_size_t(each) if isinstance(each, int) else each for each in arguments))

profiler = hprof.start({"sampling.interval": "16KiB", "oom.enabled": False, "dump.peak": False})
"""
# Prints, for each owner, its address and the live bytes that go with it.
EACH_SHAPE = """
owners = {"model": make("model", 0)}
owners = {"total": make("total", owners["model"], 8 * MIB)} | owners
owners |= {name: make(name, 8 * MIB) for name in sys.argv[2:]}
hprof.snapshot("heap.hpdump")
found = {}
for name, owner in owners.items():
    before = profiler.sampler.live_bytes
    library.drop(owner)
    found[name] = id(owner), before - profiler.sampler.live_bytes
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def structures(tmp_path_factory):
    source = Path(__file__).parent / "programs" / "structures.cpp"
    return compile_library(source, tmp_path_factory.mktemp("structures") / "libstructures.so", "-lstdc++")


def charged_and_freed(folder, library, shapes, **options):
    dropped = json.loads(python(folder, PRELUDE + EACH_SHAPE, library, *shapes, **options).stdout)
    analysis = FileAnalysis(read(folder / "heap.hpdump"))
    blocks, graph = analysis.blocks, analysis.graph
    charged = np.bincount(blocks.owner, blocks.bytes, graph.node_count)
    return {name: (charged[graph.index_of(owner)[0]], freed) for name, (owner, freed) in dropped.items()}


@pytest.fixture(scope="module")
def under_glibc(structures, tmp_path_factory):
    return charged_and_freed(tmp_path_factory.mktemp("glibc"), structures, SHAPES)


@pytest.mark.parametrize("name", [*SHAPES, "total", "model"])
def test_an_owner_is_charged_with_what_dropping_it_frees(under_glibc, name):
    charged, freed = under_glibc[name]
    assert freed > 3 * MIB
    assert charged == pytest.approx(freed, rel=0.1)


def test_under_a_preloaded_jemalloc(structures, tmp_path):
    jemalloc = ctypes.util.find_library("jemalloc") or pytest.skip("jemalloc is not installed")
    found = charged_and_freed(tmp_path, structures, SHAPES, env={"LD_PRELOAD": jemalloc})
    assert {name: each for name, each in found.items() if not 0.9 < each[0] / each[1] < 1.1} == {}


def suspects_of(folder, library, source):
    python(folder, f"{PRELUDE}{source}\nhprof.snapshot('heap.hpdump')", library)
    return hprof.load(folder / "heap.hpdump").report()["suspects"]


def test_a_shared_buffer_shows_both_holders_and_not_an_int_with_its_address(structures, tmp_path):
    source = "FIRST = make('counted_buffer', 30 * MIB)\nSECOND = make('share', FIRST)\nNOTED = FIRST.value"
    suspect = suspects_of(tmp_path, structures, source)[0]
    assert suspect["retained_bytes"] == pytest.approx(30 * MIB, rel=0.05)
    holders = [path[-1] for path in (suspect["path"], *suspect["other_paths"])]
    assert sorted(holders) == ["FIRST (Handle)", "SECOND (Handle)"]


@pytest.mark.parametrize(
    "source",
    [
        "TABLE = make('nested_with_counts', 30 * MIB)\nINNOCENT = make('with_stale_pointer', 0)",
        "TABLE = make('nested', 30 * MIB)\nlibrary.leave_pointer_in_registry()",
    ],
    ids=["near another object", "far from a global variable"],
)
def test_a_single_buffer_deep_in_its_owner_is_not_taken_by_a_stale_pointer(structures, tmp_path, source):
    suspect = suspects_of(tmp_path, structures, source)[0]
    assert (suspect["path"][-1:], suspect["other_paths"]) == (["TABLE (Handle)"], [])
    assert suspect["retained_bytes"] == pytest.approx(30 * MIB, rel=0.05)


def test_an_owner_that_only_a_hidden_field_holds_has_that_fields_root(structures, tmp_path):
    source = Path(__file__).parents[1] / "suspects" / "programs" / "hiding.c"
    compile_library(source, tmp_path / "hiding.so", "-I", sysconfig.get_path("include"))
    program = "import hiding\nMESSAGE = hiding.Plain(0, ctypes.c_void_p(make('arena', 30 * MIB).value))"
    suspect = suspects_of(tmp_path, structures, program)[0]
    assert (suspect["kind"], suspect["type"], suspect["path"][1]) == ("retained", "Plain", "MESSAGE (Plain)")
    assert suspect["retained_bytes"] == pytest.approx(30 * MIB, rel=0.1)


@pytest.mark.parametrize("shape", ["zeroed_table", "rust_table"])
def test_a_sparse_table_that_drew_no_sample_leads_to_its_values(structures, tmp_path, shape):
    source = PRELUDE.replace("profiler =", f"CACHE = make('{shape}', 0)\nprofiler =")
    python(
        tmp_path, f"{source}make('fill_table', CACHE, 32 * MIB)\nhprof.snapshot('heap.hpdump')", structures
    )
    suspect = hprof.load(tmp_path / "heap.hpdump").report()["suspects"][0]
    assert suspect["path"][-1:] == ["CACHE (Handle)"]
    assert suspect["retained_bytes"] == pytest.approx(32 * MIB, rel=0.05)


@pytest.mark.parametrize(
    "source",
    [
        "USERS = [make('user_of_context', MIB) for _ in range(30)]",
        "INNOCENT = make('lose', 30 * MIB)",
        "INNOCENT = make('lose_behind_link', 30 * MIB)",
    ],
    ids=["held by a global variable", "behind a freed block", "behind a freed block with an aligned link"],
)
def test_what_no_object_would_free_has_a_library_and_no_owner(structures, tmp_path, source):
    suspect = suspects_of(tmp_path, structures, source)[0]
    assert suspect["retained_bytes"] == pytest.approx(30 * MIB, rel=0.1)
    assert suspect["summary"].endswith("is native memory of libstructures.so, and no owner was found")


def test_more_blocks_than_a_dump_takes_keep_their_owner(structures, tmp_path):
    suspect = suspects_of(tmp_path, structures, "NODES = make('tiny_nodes', 64 * MIB)")[0]
    assert suspect["path"][-1] == "NODES (Handle)"
    assert suspect["retained_bytes"] == pytest.approx(64 * MIB, rel=0.1)
    assert read(tmp_path / "heap.hpdump").table("native_blocks").rows < 0.8 * 64 * MIB / 24


def test_no_pointers_are_followed_for_memory_that_objects_account_for(structures, tmp_path):
    suspects_of(tmp_path, structures, "ITEMS = [[None] * 9999 for _ in range(100)]")
    assert read(tmp_path / "heap.hpdump").table("native_pointers").rows == 0


def test_closing_a_database_in_memory_frees_what_it_was_said_to_keep(structures, tmp_path):
    source = """
import sqlite3
DATABASE = sqlite3.connect(":memory:")
DATABASE.execute("create table blobs as select zeroblob(20000000)")
hprof.snapshot("heap.hpdump")
before = profiler.sampler.live_bytes
DATABASE.close()
print(before - profiler.sampler.live_bytes)
"""
    freed = int(python(tmp_path, PRELUDE + source, structures).stdout)
    suspect = hprof.load(tmp_path / "heap.hpdump").report()["suspects"][0]
    assert suspect["path"][-1] == "DATABASE (Connection)"
    assert suspect["retained_bytes"] == pytest.approx(freed, rel=0.2)

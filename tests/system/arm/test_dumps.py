"""Dumps and recorder files that are written on ARM and read here, and the other way round."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import hprof
from dumps import Seen
from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.rss import spaces
from hprof.dumpfile.read import read
from hprof.dumpfile.schema import ObjectFlag
from running import python, report, run, script
from running_out import MIB, RUN_OUT, assert_names_the_cause, facts

pytestmark = pytest.mark.timeout(3600)  # the first test waits for the build

TESTS = Path(__file__).parents[2]
POOL_BYTES = 16 << 10
IN_A_CGROUP = "cd /sys/fs/cgroup; mkdir $$; echo 100M > $$/memory.max; echo 0 > $$/cgroup.procs; cd $OLDPWD;"


@pytest.fixture(scope="module")
def extensions(cross_compile, tmp_path_factory):
    folder = tmp_path_factory.mktemp("extensions")
    source = """
        cdef class Session:
            cdef int number
            cdef public object pending
            cdef readonly list history
            cdef object unnamed
            def __init__(self, *fields):
                self.pending, self.history, self.unnamed = fields
    """
    run([sys.executable, "-m", "cython", "-3", script(folder, source, "fast.pyx")], folder)
    cross_compile(folder / "fast.c", folder / "fast.so", "-O2")
    cross_compile(TESTS / "snapshot/programs/awkward.c", folder / "awkward.so")
    return folder


def test_the_walk_finds_objects_names_fields_and_survives_a_crash(guest, extensions, tmp_path):
    for library in extensions.glob("*.so"):
        shutil.copy(library, tmp_path)
    source = """
        import gc, json, threading, awkward, fast, hprof

        def wait():
            local = [bytes(1000)]
            known["local"] = id(local)
            started.set(), threading.Event().wait()

        known, started, fields = {}, threading.Event(), [[], [], []]
        threading.Thread(target=wait, daemon=True).start(), started.wait()
        session, crashing = fast.Session(*fields), awkward.Crashing(None)
        known |= {"session": id(session), "fields": [*map(id, fields)], "crashing": id(crashing)}
        gc.collect(), gc.disable()
        tracked = gc.get_objects()
        known["tracked"] = [*map(id, tracked)]
        awkward.set_traversal(1)
        hprof.snapshot("heap.hpdump")
        awkward.set_traversal(0)
        print(json.dumps(known))
    """
    known = json.loads(guest.python(tmp_path, source).stdout)
    seen = Seen(tmp_path / "heap.hpdump")
    assert len(known["tracked"]) > 5000 and np.isin(known["tracked"], seen.graph.address[:]).all()
    names = {edge.target: edge.name for edge in seen.edges(known["session"])}
    assert [names[field] for field in known["fields"]] == ["pending", "history", ""]
    assert seen.column("flags", known["crashing"]) & ObjectFlag.CRASHED
    counters = seen.contents.maps["counters"]
    assert (counters["walk.crashed_objects"], counters["snapshot.in_process"]) == (1, 0)
    assert "local" in [edge.name for edge in seen.path(known["local"])]


def test_each_kind_of_memory_has_its_space(guest, cross_compile, tmp_path):
    """A page may hold several of pymalloc's pools. Each dump has one more, so some end inside a page."""
    cross_compile(TESTS / "native/programs/allocate.c", tmp_path / "allocate.so")
    source = """
        import ctypes, sys, threading, hprof
        MIB, word = 1 << 20, ctypes.c_size_t
        profiler, library = hprof.start(), ctypes.CDLL("./allocate.so")
        library.by_malloc.restype = library.by_mmap.restype = ctypes.c_void_p
        blocks, done = (word * 1500)(), threading.Event()

        def work():
            library.many(blocks, word(1500), word(8 << 10))
            library.by_alloca(word(1), word(6 * MIB))
            done.set(), threading.Event().wait()

        hprof.snapshot("before.hpdump")
        library.many(blocks, word(1000), word(8 << 10))
        ctypes.memset(library.by_mmap(word(100 * MIB)), 1, 16 * MIB)
        small = [bytes(400) for _ in range(11_500)]
        for _ in range(5):  # once the gaps are filled, each new arena lies just below a block
            ctypes.memset(library.by_malloc(word(20 * MIB)), 1, 3 * MIB)
            small += [bytes(400) for _ in range(2300)]
        threading.Thread(target=work, daemon=True).start(), done.wait()
        for turn in range(int(sys.argv[1])):
            small += [bytes(400) for _ in range(36)]
            hprof.snapshot(f"{turn}.hpdump")
    """
    turns = max(guest.page_bytes // POOL_BYTES, 1)
    guest.python(tmp_path, source, turns)
    expected = {
        "python/interpreter 0/pymalloc": 10,
        "malloc/main heap": 8,
        "malloc/thread heaps": 12,
        "malloc/large blocks": 15,
        "thread_stacks/other threads": 6,
        "mmap/private": 16,
        "other_spaces": 0,
    }

    def mebibytes(name):
        found = dict(spaces.flatten(hprof.load(tmp_path / f"{name}.hpdump").spaces()))
        return {path: found[path]["resident_bytes"] / MIB if path in found else 0 for path in expected}

    before = mebibytes("before")
    for turn in range(turns):
        grown = {path: size - before[path] for path, size in mebibytes(turn).items()}
        assert grown == pytest.approx(expected, abs=2)


@pytest.fixture(scope="module")
def structures(cross_compile, tmp_path_factory):
    target = tmp_path_factory.mktemp("structures") / "structures.so"
    return cross_compile(TESTS / "native/programs/structures.cpp", target, "-lstdc++")


@pytest.mark.parametrize("preload", ["", "libjemalloc.so.2"], ids=["glibc", "jemalloc"])
def test_native_memory_is_charged_to_the_object_that_frees_it(guest, structures, tmp_path, preload):
    """Debian builds jemalloc for ARM with pages of 64 KiB, whatever the kernel has."""
    shutil.copy(structures, tmp_path)
    source = """
        import ctypes, json, sys, hprof
        library = ctypes.PyDLL("./structures.so")

        class Handle(ctypes.c_void_p):
            pass

        profiler = hprof.start({"sampling.interval": "16KiB", "oom.enabled": False, "dump.peak": False})
        profiler.sampler.start(seed=1)
        owners, found = {}, {}
        for name in sys.argv[1:]:
            function = library[name]
            function.restype = Handle
            owners[name] = function(ctypes.c_size_t(8 << 20))
        hprof.snapshot("heap.hpdump")
        for name, owner in owners.items():
            before = profiler.sampler.live_bytes
            library.drop(owner)
            found[name] = id(owner), before - profiler.sampler.live_bytes
        print(json.dumps(found))
    """
    shapes = ["wide_array", "of_another_thread", "high_tags", "past_headers"]
    dropped = json.loads(guest.python(tmp_path, source, *shapes, before=f"LD_PRELOAD={preload}").stdout)
    analysis = FileAnalysis(read(tmp_path / "heap.hpdump"))
    charged = np.bincount(analysis.blocks.owner, analysis.blocks.bytes, analysis.graph.node_count)
    shares = {
        name: charged[analysis.graph.index_of(owner)[0]] / freed for name, (owner, freed) in dropped.items()
    }
    assert shares == pytest.approx(dict.fromkeys(shapes, 1), abs=0.2)


def test_a_memory_error_leaves_a_dump(guest, tmp_path):
    guest.python(tmp_path, RUN_OUT.read_text(), "large_blocks", before="ulimit -v 200000; HPROF=1", status=1)
    assert {dump["limit_kind"] for dump in facts(tmp_path)} == {"address_space"}
    assert_names_the_cause(report(tmp_path), "large_blocks")


def test_a_kill_by_the_kernel_leaves_a_dump(guest, tmp_path):
    guest.python(tmp_path, RUN_OUT.read_text(), "large_blocks", before=f"{IN_A_CGROUP} HPROF=1", status=137)
    assert {(dump["limit_kind"], dump["limit_bytes"]) for dump in facts(tmp_path)} == {("cgroup", 100 * MIB)}
    assert_names_the_cause(report(tmp_path), "large_blocks")


def test_the_recorder_is_current_at_a_kill(guest, tmp_path):
    source = """
        import os, signal, hprof
        def hoard():
            return [b"x" * (16 << 20) for _ in range(3)]
        kept = hoard()
        while hprof.current().sampler.live_bytes < 48 << 20:  # a large block counts once its pages are seen
            pass
        os.kill(os.getpid(), signal.SIGKILL)
    """
    guest.python(tmp_path, source, before="HPROF=1", status=137)
    [recorder] = (tmp_path / "hprof-dumps").iterdir()
    site = report(tmp_path, recorder)["sites"][0]
    assert recorder.suffix == ".hprec" and "hoard" in [frame["function"] for frame in site["stack"]]
    assert site["live_bytes"] == pytest.approx(48 * MIB, abs=MIB)


def test_a_dump_from_either_machine_opens_on_the_other(guest, tmp_path):
    source = """
        import sys, hprof
        profiler = hprof.start()
        CACHE = {key: b"x" * (16 << 20) for key in range(3)}
        hprof.snapshot(sys.argv[1])
    """
    python(tmp_path, source, "host.hpdump")
    guest.python(tmp_path, source, "guest.hpdump")
    reader = """
        import json, hprof
        print(json.dumps([hprof.load(f"{name}.hpdump").report() for name in ("host", "guest")]))
    """
    here, there = (
        json.loads(done.stdout) for done in (python(tmp_path, reader), guest.python(tmp_path, reader))
    )
    for ours, theirs in zip(here, there, strict=True):
        assert ours["complete"] and "CACHE" in " ".join(ours["suspects"][0]["path"])
        # The rest has fractions and ties, which the two processors may round and order differently.
        for key in ("complete", "verdict", "process", "heap", "spaces"):
            assert theirs[key] == ours[key]
        for key in ("path", "retained_bytes"):
            assert theirs["suspects"][0][key] == ours["suspects"][0][key]

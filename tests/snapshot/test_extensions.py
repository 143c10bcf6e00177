"""C types that hide things or crash, threads that keep the GIL, and a kernel that refuses to fork."""

import functools
import json
import os
import platform
import sysconfig
from pathlib import Path

import pytest

import hprof
import running
from builds import HEADER
from dumps import Seen
from hprof.analysis.graph.graph import Reach
from hprof.dumpfile.schema import EdgeKind, ObjectFlag
from libraries import compile_library

Field = hprof.TypeLayout.Field


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extension")
    source = Path(__file__).parent / "programs/awkward.c"
    compile_library(source, folder / "awkward.so", "-O2", "-I", sysconfig.get_path("include"))
    return functools.partial(running.python, env={"PYTHONPATH": f"{folder}:{source.parent}"})


@pytest.mark.parametrize("forks", [True, False], ids=["in a child", "where fork is refused"])
def test_a_traversal_that_crashes_costs_only_its_object(tmp_path, python, forks):
    source = f"""
        import faulthandler, gc, json, awkward, hprof, seccomp
        faulthandler.enable()
        gc.disable()
        things = [[1.5], awkward.Crashing("".join(["lost ", "text"])), [2.5]]
        if not {forks}:
            seccomp.answer_forks(seccomp.REFUSE)
        for way in (1, 2, 3):  # a fault, abort(), a stack overflow
            awkward.set_traversal(way)
            hprof.snapshot(f"{{way}}.hpdump")
        awkward.set_traversal(0)
        print(json.dumps([*map(id, things)]))
    """
    done = python(tmp_path, source)
    before, crashing, after = json.loads(done.stdout)
    assert done.stderr == ""
    for way in (1, 2, 3):
        seen = Seen(tmp_path / f"{way}.hpdump")
        assert seen.column("flags", crashing) & ObjectFlag.CRASHED
        assert len(seen.edges(before)) == len(seen.edges(after)) == 1
        counters = seen.contents.maps["counters"]
        assert (counters["walk.crashed_objects"], counters["snapshot.in_process"]) == (1, 0 if forks else way)


def test_a_walk_in_the_process_leaves_the_program_its_own_faults_and_its_rounding(tmp_path, python):
    source = """
        import ctypes, gc, awkward, hprof, seccomp
        gc.disable()
        thing, libm = awkward.Crashing(None), ctypes.CDLL("libm.so.6")
        assert any(libm.fesetround(mode) == 0 for mode in (0x800, 0x400000))  # upward, on either machine
        rounding = libm.fegetround()
        awkward.start_faulting_thread()
        seccomp.answer_forks(seccomp.REFUSE)
        awkward.set_traversal(5)
        hprof.snapshot("heap.hpdump")
        awkward.set_traversal(0)
        assert libm.fegetround() == rounding
    """
    python(tmp_path, source, timeout=60)
    assert Seen(tmp_path / "heap.hpdump").contents.maps["counters"]["walk.crashed_objects"] == 1


def test_a_walk_in_the_process_needs_none_of_its_threads_stack(tmp_path, python):
    source = """
        import gc, threading, awkward, hprof, seccomp
        hprof.snapshot("imports.hpdump")
        gc.disable()
        thing = awkward.Crashing(None)
        seccomp.answer_forks(seccomp.REFUSE)
        awkward.set_traversal(6)
        threading.stack_size(128 << 10)
        thread = threading.Thread(target=hprof.snapshot, args=["heap.hpdump"])
        thread.start()
        thread.join()
    """
    python(tmp_path, source)
    assert Seen(tmp_path / "heap.hpdump").contents.maps["counters"]["walk.crashed_objects"] == 0


def test_a_traversal_that_hangs_is_given_up_once_for_its_type(tmp_path, python):
    source = """
        import gc, awkward, hprof
        gc.disable()
        things = [awkward.Crashing(None) for _ in range(500)]
        awkward.set_traversal(4)
        hprof.snapshot("heap.hpdump")
        awkward.set_traversal(0)
    """
    python(tmp_path, source)
    assert Seen(tmp_path / "heap.hpdump").contents.maps["counters"]["walk.crashed_objects"] == 500


def test_a_layout_gives_a_type_its_edges_and_buffer_and_a_wrong_one_costs_the_object(tmp_path, python):
    source = """
        import json, awkward, hprof

        def Field(offset, *further, **options):
            return hprof.TypeLayout.Field(object.__basicsize__ + offset, *further, **options)

        class Layouts:
            @hprof.hookimpl
            def hprof_type_layouts(self):
                yield hprof.TypeLayout("awkward.Opaque", references={"held": Field(0)})
                yield hprof.TypeLayout("awkward.Opaque", buffer=Field(8), items=Field(16, width=4))
                yield hprof.TypeLayout("awkward.Crashing", references={"nothing": Field(16, 0)})

        class Derived(awkward.Opaque):
            pass

        held = []
        things = [held, awkward.Opaque(held, 50_000), Derived(held, 70_000), awkward.Crashing(None, 8)]
        things += [awkward.WithGetter(held)]
        with hprof.start() as profiler:
            profiler.add_plugin(Layouts())
            hprof.snapshot("heap.hpdump")
        print(json.dumps([*map(id, things)]))
    """
    held, opaque, derived, wrong, with_getter = json.loads(python(tmp_path, source).stdout)
    seen = Seen(tmp_path / "heap.hpdump")
    assert seen.edges(opaque) == [(EdgeKind.SLOT, "held", held, True)]
    assert (EdgeKind.SLOT, "held", held, True) in seen.edges(derived)
    assert seen.column("size", opaque) == 50_024 + HEADER
    assert 70_000 < seen.column("size", derived) < 70_400
    assert seen.column("flags", wrong) & ObjectFlag.CRASHED
    if platform.machine() in ("x86_64", "aarch64"):
        assert seen.edges(with_getter) == [(EdgeKind.SLOT, "held", held, False)]


def test_layouts_that_read_nonsense_and_namesakes_of_known_types_leave_a_dump_that_opens(tmp_path, python):
    source = """
        import ctypes, json, awkward, hprof

        def Field(offset, *further, **options):
            return hprof.TypeLayout.Field(object.__basicsize__ + offset, *further, **options)

        class Layouts:
            @hprof.hookimpl
            def hprof_type_layouts(self):
                sizes = {"items": Field(8, 0), "item_size": Field(8, 8)}
                yield hprof.TypeLayout("awkward.Opaque", buffer=Field(8), holds_references=True, **sizes)
                sizes = {"items": 5000, "item_size": 8}
                yield hprof.TypeLayout("awkward.WithGetter", buffer=Field(8), holds_references=True, **sizes)

        def fill(thing, *words):
            data = ctypes.c_size_t.from_address(id(thing) + object.__basicsize__ + 8).value
            (ctypes.c_ssize_t * len(words)).from_address(data)[:] = words
            return thing

        floats = [n + 0.5 for n in range(5000)]
        things = [fill(awkward.Opaque(None, 16), -1, size) for size in (0, 1 << 40)]
        things += [fill(awkward.WithGetter(None, 40_000), *map(id, floats))]
        namesakes = [awkward.range() for _ in range(1000)]
        with hprof.start() as profiler:
            profiler.add_plugin(Layouts())
            hprof.snapshot("heap.hpdump")
        print(json.dumps([[*map(id, things)], [*map(id, namesakes)]]))
    """
    (*wrong, wide), namesakes = json.loads(python(tmp_path, source, timeout=60).stdout)
    seen = Seen(tmp_path / "heap.hpdump")
    assert all(seen.column("flags", each) & ObjectFlag.CRASHED for each in wrong)
    assert sorted(edge.name for edge in seen.edges(wide) if edge.kind == EdgeKind.ITEM) == list(range(5000))
    assert {(seen.column("size", each), *seen.edges(each)) for each in namesakes} == {(HEADER,)}


@pytest.mark.parametrize("name", [b"caf\xe9.so", f"xx{'é' * 60}.so".encode()], ids=["latin", "long"])
def test_a_library_may_have_any_name(tmp_path, name):
    library = compile_library(running.script(tmp_path, "int x = 1;", "x.c"), tmp_path / "x.so")
    library.rename(tmp_path / os.fsdecode(name))
    source = f"""
        import ctypes, os, hprof
        ctypes.CDLL(os.path.abspath(os.fsdecode({name!r})))
        hprof.snapshot("heap.hpdump")
    """
    running.python(tmp_path, source)
    paths = [row["path"] for row in Seen(tmp_path / "heap.hpdump").contents.maps["spaces"]["measured"]]
    assert [path for path in paths if path.startswith(("files/code/caf?.so", "files/code/xxééé"))]


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: Field(), "1 to 4 offsets"),
        (lambda: Field(-8), "1 to 4 offsets"),
        (lambda: Field(16, width=3), "width"),
        (lambda: hprof.TypeLayout(int), "names must be text"),
        (lambda: hprof.TypeLayout("a.B", references={"base": 16}), "take TypeLayout.Field"),
        (lambda: hprof.TypeLayout("a.B", buffer=Field(16), holds_references=True), "at least 8"),
        (lambda: hprof.TypeLayout("a.B", bound=100), "or the name of an attribute"),
        (lambda: hprof.TypeLayout("a.B", length="items"), "length needs a bound"),
    ],
)
def test_a_malformed_layout_is_refused(make, cause):
    with pytest.raises(hprof.Error, match=cause):
        make()


def test_sampled_blocks_are_joined_to_their_owners_and_leaked_objects_are_found(tmp_path, python):
    source = """
        import ctypes, json, awkward, hprof
        hprof.start({"sampling.interval": 4096})
        size = 1 << 20
        owners = [bytes(size), [None] * size, bytearray(size), dict.fromkeys(range(20_000))]
        pointing = awkward.Opaque(None, size)
        leaked = "x" * size
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(leaked))
        print(json.dumps([[*map(id, owners)], id(pointing), id(leaked)]))
        remembered = id(leaked)
        del leaked
        freed = [[{n: n + 0.5}, (n, n)] for n in range(20_000)]
        del freed
        hprof.snapshot("heap.hpdump")
    """
    owners, pointing, leaked = json.loads(python(tmp_path, source).stdout)
    seen = Seen(tmp_path / "heap.hpdump")
    table = seen.contents.table("owners")
    rows = set(zip(table["object"].tolist(), table["counted"].tolist(), strict=True))
    assert {(owner, 1) for owner in (*owners, leaked)} | {(pointing, 0)} <= rows
    assert len(set(table["block"].tolist())) == table.rows
    assert seen.column("reach", leaked) == Reach.UNROOTED
    only_sampled = seen.graph.address[seen.graph.flags & ObjectFlag.SAMPLED_ONLY != 0].tolist()
    assert leaked in only_sampled
    assert not {"list", "float"} & set(map(seen.type_name, only_sampled)), "free lists hold no objects"


@pytest.mark.parametrize("holder, consistent", [("busy()", True), ("awkward.spin_with_gil()", False)])
def test_a_thread_without_the_gil_pauses_its_holder_and_says_if_it_had_to_force_that(
    tmp_path, python, holder, consistent
):
    source = f"""
        import signal, threading, awkward, hprof
        hprof.start()

        def busy():
            while thread.is_alive():
                [{{n: str(n)}} for n in range(1000)]

        handlers = lambda: [line for line in open("/proc/self/status") if line[:6] in ("SigCgt", "SigIgn")]
        before = handlers()
        thread = threading.Thread(target=awkward.fail_to_allocate, args=[{not consistent}])
        thread.start()
        {holder}
        thread.join()
        assert handlers() == before
    """
    python(tmp_path, source)
    (path,) = tmp_path.glob("hprof-dumps/*.memory_error.hpdump")
    seen = Seen(path)
    assert seen.contents.maps["process"]["consistent"] is consistent
    assert seen.contents.maps["failed_request"]["bytes"] == 1 << 60
    assert seen.contents.table("threads").rows == 2

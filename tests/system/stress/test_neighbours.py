"""hprof beside other tools and allocators, each of which must go on working too."""

import ctypes.util
import json

import pytest

import hprof
from builds import PYTHONS_ALLOCATOR, allocators

BUSY = """
with beside(with_the_gil, without_the_gil):
    meddle()
"""


@pytest.mark.parametrize("allocator", allocators("debug", "malloc", "malloc_debug"))
def test_python_allocators(stress, allocator):
    stress(BUSY, env={"PYTHONMALLOC": allocator}, flags=["-X", "dev"] if allocator == "debug" else [])


@pytest.mark.parametrize("allocator", allocators(PYTHONS_ALLOCATOR, "malloc"))
def test_a_preloaded_jemalloc(stress, allocator):
    jemalloc = ctypes.util.find_library("jemalloc")
    assert jemalloc, "setup.sh installs it"
    env = {"LD_PRELOAD": jemalloc, "PYTHONMALLOC": allocator, "MALLOC_CONF": "background_thread:true"}
    stress("assert 'jemalloc' in open('/proc/self/maps').read()" + BUSY, env=env)


@pytest.mark.parametrize("allocator", [PYTHONS_ALLOCATOR, "debug"])
def test_tracemalloc_starts_and_stops_in_any_order_with_hprof(stress, allocator):
    source = """
        import tracemalloc
        chance = random.Random(SEED)

        def toggle(turn):
            if chance.random() < 0.5:
                tracemalloc.stop() if tracemalloc.is_tracing() else tracemalloc.start()
            block = bytes(1_000_000)
            if tracemalloc.is_tracing():
                assert tracemalloc.get_object_traceback(block)[0].filename == __file__
                before = tracemalloc.get_traced_memory()[0]
                del block
                assert tracemalloc.get_traced_memory()[0] < before - 500_000
            with_the_gil(turn)

        # Not Python's raw allocator: before 3.13.2, that races with tracemalloc.stop() by itself.
        with beside(lambda turn: unlocked.shuffle(turn, 300, 2)):
            meddle(toggle, 2 * TURNS)
        tracemalloc.stop()
    """
    stress(source, env={"PYTHONMALLOC": allocator})


def test_coverage_sees_the_lines_that_ran(stress, tmp_path):
    source = """
        import coverage
        with open("measured.py", "w") as file:
            file.write("def sign(n):\\n    if n < 0:\\n        return -1\\n    return [1] * 1000\\n")
        measuring = coverage.Coverage(include=["measured.py"], branch=True)
        measuring.start()
        sys.path.insert(0, FOLDER)
        import measured
        with beside(measured.sign, with_the_gil):
            meddle()
        measuring.stop()
        measuring.json_report(outfile="covered.json")
    """
    stress(source)
    lines = json.loads((tmp_path / "covered.json").read_text())["files"]["measured.py"]
    assert (lines["executed_lines"], lines["missing_lines"]) == ([1, 2, 4], [3])


def test_faulthandler_still_tells_of_a_crash_and_the_recorder_of_the_memory(launch, tmp_path):
    source = """
        import resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        meddle(turns=TURNS // 2)
        finish()
        kept = hoard()
        def crash():
            ctypes.string_at(8)
        crash()
    """
    done = launch(source, status=-11)
    assert "Segmentation fault" in done.stderr and "in crash" in done.stderr
    [recorder] = tmp_path.rglob("*.hprec")
    site = hprof.load(recorder).sites()[0]
    assert site.live_bytes == pytest.approx(20e6, rel=0.1) and site.stack[0].function.startswith("hoard")

"""The core proves the interpreter's layout as it loads. tests/system/patches runs it on other releases."""

import json
import sys
import textwrap

import pytest

from builds import allocators
from running import python, run, script

# As if a release had added a field to frames. They only get a spare word, so the interpreter works on.
GROW_FRAMES = """
import ctypes, sys, types
basic_size = ctypes.c_ssize_t.from_address(id(types.FrameType) + object.__basicsize__ + 16)
assert basic_size.value == types.FrameType.__basicsize__
basic_size.value += 8
"""
REFUSAL = "does not know how this build of Python {}.{}.{} lays out its frames".format(*sys.version_info)
COMMAND = GROW_FRAMES + "import runpy; runpy.run_module('hprof', run_name='__main__')"


def test_on_an_unknown_layout_a_service_gets_one_line_and_runs_on(tmp_path):
    source = """
import gc, os, site
site.main()  # reads the .pth files, which -S has put off
print(len(os.listdir("/proc/self/task")), gc.isenabled(), "hprof.native._core" in sys.modules)
"""
    program = script(tmp_path, GROW_FRAMES + source)
    done = run([sys.executable, "-S", program], tmp_path, env={"HPROF": "1"})
    [line] = done.stderr.splitlines()
    assert REFUSAL in line and line.endswith("running without hprof")
    assert done.stdout == "1 True False\n"
    assert list(tmp_path.iterdir()) == [program]


def test_on_an_unknown_layout_each_call_raises(tmp_path):
    source = """
import hprof
for name in "start", "snapshot", "start":
    try:
        getattr(hprof, name)("unused")
    except hprof.Error as error:
        print(error)
"""
    lines = python(tmp_path, GROW_FRAMES + source).stdout.splitlines()
    assert [REFUSAL in line for line in lines] == [True] * 3


def test_on_an_unknown_layout_the_doctor_fails_and_dumps_are_still_read(tmp_path):
    [finding] = json.loads(python(tmp_path, COMMAND, "doctor", "--json", status=1).stdout)
    assert finding["status"] == "fail" and REFUSAL in finding["detail"]
    (tmp_path / "dumps").mkdir()
    python(tmp_path, "import hprof; HOARD = bytearray(30 << 20); hprof.snapshot('dumps/heap.hpdump')")
    assert "HOARD" in python(tmp_path, COMMAND, "report", "dumps").stdout


CIRCUMSTANCES = {
    "the collector is off": "gc.freeze(); gc.disable(); load(); assert not gc.isenabled()",
    "the collector runs at every chance": "gc.set_threshold(1, 1, 1); load(); assert gc.isenabled()",
    "in a finalizer": """
        class Cycle:
            __del__ = lambda self: load()
        cycle = Cycle(); cycle.me = cycle; del cycle
        gc.collect()
    """,
    "the free lists are full": "[[n / 2, (n,), {'k': n}, slice(n)] for n in range(5000)]; load()",
    "the interpreter's own state is replaced": """
        import atexit, builtins, codecs, warnings
        atexit._clear(); gc.callbacks = gc.garbage = None; warnings.filters = ()
        try:
            warnings.warn("this makes the interpreter keep those filters")
        except (ValueError, TypeError):
            pass
        sys.setswitchinterval(1e-9); sys.setrecursionlimit(77); codecs.register(lambda name: None)
        load()
    """,
    "every hook is set": """
        import tracemalloc
        tracemalloc.start(); sys.addaudithook(lambda *_: None); sys.settrace(lambda *_: None)
        os.register_at_fork(before=int, after_in_child=int, after_in_parent=int)
        if hasattr(sys, "monitoring"):
            for event in filter(None, vars(sys.monitoring.events).values()):
                sys.monitoring.register_callback(2, event, print)
        load()
    """,
    "in a task on a thread": """
        import asyncio, threading
        async def main():
            load()
        thread = threading.Thread(target=asyncio.run, args=[main()]); thread.start(); thread.join()
    """,
}


def load_core(folder, circumstance, **options):
    source = "import gc, os, sys\ndef load():\n    import hprof.native._core\n    print('loaded')\n"
    done = python(folder, source + textwrap.dedent(circumstance), **options)
    assert done.stdout == "loaded\n", done.stderr


@pytest.mark.parametrize("name", CIRCUMSTANCES)
def test_nothing_that_a_program_does_makes_it_fail(tmp_path, name):
    load_core(tmp_path, CIRCUMSTANCES[name])


@pytest.mark.parametrize("allocator", allocators("malloc", "debug"))
def test_it_passes_with_any_allocator(tmp_path, allocator):
    load_core(tmp_path, "load()", env={"PYTHONMALLOC": allocator})

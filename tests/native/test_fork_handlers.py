"""The fork handlers of a library that was loaded before hprof run inside hprof's own."""

from pathlib import Path

import pytest

from libraries import compile_library
from running import python

PROGRAM = """
    import ctypes, os, sys, warnings
    library = ctypes.CDLL(sys.argv[1])
    import hprof

    warnings.simplefilter("ignore", DeprecationWarning)
    profiler = hprof.start({"sampling.interval": "4KiB"})
    large = lambda kind: [each for each in profiler.sampler.samples(kind=kind) if each.size >= 1 << 20]
    if sys.argv[2] == "busy":
        library.begin_churn()
    for _ in range(4):
        library.begin_work()
        assert len(large("native")) == 1
        child = os.fork()
        assert large("native") == []
        if child == 0:
            kept = bytes(2 << 20)
            assert [each.stack[0].function for each in large("object")] == ["<module>"]
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.parametrize("other_thread", ["none", "busy"])
def test_a_handler_may_wait_for_a_thread_that_allocates(tmp_path, other_thread):
    library = compile_library(Path(__file__).parent / "programs" / "fork_handler.c", tmp_path / "libpool.so")
    assert python(tmp_path, PROGRAM, library, other_thread, timeout=60).stderr == ""

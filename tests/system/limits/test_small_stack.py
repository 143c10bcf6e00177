"""The guard dumps on the thread whose allocation failed, and that thread may have little stack left."""

from pathlib import Path

from hprof.dumpfile import names
from libraries import compile_library
from running_out import MIB, oom_dumps, program


def test_a_dump_that_evicts_old_files_takes_less_than_a_page_of_stack(tmp_path):
    compile_library(Path(__file__).parent / "programs/stack_use.c", tmp_path / "stack_use.so")
    old = [tmp_path / "hprof-dumps" / names.dump_name("20200101-000000-abcd", n, "exit") for n in range(30)]
    old[0].parent.mkdir()
    for path in old:
        with open(path, "wb") as file:
            file.truncate(MIB)
    body = """
        import ctypes
        start().configure({"disk_budget": "15MiB"})
        stack_use = ctypes.CDLL("./stack_use.so").stack_use
        print(stack_use(ctypes.pythonapi.PyMem_RawMalloc, ctypes.c_size_t(1 << 60)))
    """
    assert 0 < int(program(tmp_path, body).stdout) < 4096
    assert len(oom_dumps(tmp_path)) == 1 and not old[0].exists()

"""The magics in the terminal's IPython, in which hprof runs already."""

import sys

from running import run

SESSION = """\
early = b"e" * (30 << 20)
%load_ext hprof
%%hprof
first = 1
later = b"l" * (12 << 20)


%hprof
%unload_ext hprof
import hprof; print("still sampling:", hprof.current().sampler.running)
"""


def test_the_terminal_with_hprof_running(tmp_path):
    command = [sys.executable, "-m", "IPython", "--simple-prompt", "--no-banner", "--colors=nocolor"]
    variables = {"HPROF": 1, "IPYTHONDIR": tmp_path / "ipython"}
    said = run(command, tmp_path, input=SESSION, env=variables).stdout
    of_cell, of_kernel = (" ".join(part.split()) for part in said.split("hprof: The ")[1:])
    assert 'In[3], line 3 later = b"l" * (12 << 20) 12 MiB' in of_cell and "early" not in of_cell
    assert 'kept by early (bytes) allocated In[1], line 1 early = b"e" * (30 << 20)' in of_kernel
    assert "still sampling: True" in of_kernel

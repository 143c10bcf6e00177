"""HPROF_TEST_SEED makes other chains."""

import os
import sys
from pathlib import Path

from running import run


def test_native_frames_are_those_on_the_stack_whatever_its_shape(tmp_path):
    program = Path(__file__).parent / "programs" / "call_chains.py"
    done = run([sys.executable, program, os.environ.get("HPROF_TEST_SEED", 1), 10_000], tmp_path, timeout=240)
    assert (done.stdout, done.stderr) == ("10000 chains\n", "")

"""A slice of the generated services. generated/runs.py measures the rates on as many as it is asked for."""

import re
import sys
from pathlib import Path

from running import run


def test_leaks_are_first_and_their_fixes_are_not_accused(tmp_path):
    """One leak in 20 and one fix in 100 may be misjudged, so a few misses in a slice are chance."""
    output = run([sys.executable, Path(__file__).parent / "generated/runs.py", 0, 24], tmp_path, status=None)
    figures = re.findall(r"in (\d+) of 25 ", output.stdout)
    assert len(figures) == 2, output.stderr
    assert int(figures[0]) >= 23 and int(figures[1]) <= 1, output.stdout
    # The sessions' lists have five entries each, and a late leak's may have too few as well.
    stores = re.search(r"(\d+) right and 0 wrong, for 19 containers", output.stdout)
    assert stores and int(stores[1]) >= 12, output.stdout

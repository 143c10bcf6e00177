"""The line that stores into a suspect's holder: the true one, or none."""

import re
import sys
from pathlib import Path

import pytest

import running
from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.suspects import owned
from hprof.analysis.suspects.growth import GrowthHistory
from hprof.analysis.suspects.search import Floors
from hprof.dumpfile.read import read

PROGRAM = Path(__file__).parent / "programs" / "stores.py"
MARKS = [
    (mark[2], number, mark[1] == "stores")
    for number, line in enumerate(PROGRAM.read_text().splitlines(), 1)
    if (mark := re.search(r"  # (stores|may store) (\w+)$", line))
]
BUILT = "COPIED LISTED MAPPED GATHERED SORTED DRAINED PAIRED UNIQUE QUEUED JOINED UNPICKLED PARSED DEEP ROWS"
MISLEADING = "REBUILT MERGED APPENDED_TO_COPY REUSED LOADED OVERWRITTEN WEIGHTY SHARED CLEARED"


@pytest.fixture(scope="module")
def line_of(tmp_path_factory):
    """A report lists only a few suspects, so this takes them before they are ranked."""
    folder = tmp_path_factory.mktemp("stores")
    settings = {"HPROF": 1, "HPROF_SAMPLING_INTERVAL": 32768}
    running.run([sys.executable, PROGRAM, "stores.hpdump"], folder, env=settings)
    analysis = FileAnalysis(read(str(folder / "stores.hpdump")))
    history = GrowthHistory(analysis.contents, analysis.blocks)
    suspects = owned.from_tree(analysis.tree, Floors(500_000, 500_000), history)

    def find(name):
        [suspect] = [each for each in suspects if re.search(rf"\b{name} \(", " ".join(each.path))]
        return suspect.stored_at and suspect.stored_at.line

    return find


@pytest.mark.parametrize(("name", "line", "is_certain"), MARKS, ids=[mark[0] for mark in MARKS])
def test_the_storing_line_is_named(line_of, name, line, is_certain):
    assert line_of(name) in (line, line if is_certain else None)


@pytest.mark.parametrize("name", [*BUILT.split(), *MISLEADING.split()])
def test_no_line_is_named_without_evidence(line_of, name):
    assert line_of(name) is None

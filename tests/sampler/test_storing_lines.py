"""The line that stores into a suspect's holder: the true one, or none."""

import re
import sys
import sysconfig
from pathlib import Path

import pytest

import hprof
import running
import running_out
from builds import FREE_THREADED, needs_objects_in_malloc
from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.suspects import owned
from hprof.analysis.suspects.growth import GrowthHistory
from hprof.analysis.suspects.search import Floors
from hprof.dumpfile.read import read
from libraries import compile_library

PROGRAM = Path(__file__).parent / "programs" / "stores.py"
MARKS = [
    (mark[2], number, mark[1] == "stores")
    for number, line in enumerate(PROGRAM.read_text().splitlines(), 1)
    if (mark := re.search(r"  # (stores|may store) (\w+)$", line))
]
BUILT = "COPIED LISTED MAPPED GATHERED SORTED DRAINED PAIRED UNIQUE QUEUED JOINED UNPICKLED PARSED DEEP ROWS"
MISLEADING = "REBUILT MERGED APPENDED_TO_COPY REUSED LOADED OVERWRITTEN WEIGHTY SHARED CLEARED"


def storing_lines(folder, interval):
    """A report lists only a few suspects, so this takes them before they are ranked."""
    settings = {"HPROF": 1, "HPROF_SAMPLING_INTERVAL": interval}
    running.run([sys.executable, PROGRAM, "stores.hpdump"], folder, env=settings)
    analysis = FileAnalysis(read(str(folder / "stores.hpdump")))
    history = GrowthHistory(analysis.contents, analysis.blocks)
    suspects = owned.from_tree(analysis.tree, Floors(500_000, 500_000), history)

    def find(name):
        [suspect] = [each for each in suspects if re.search(rf"\b{name} \(", " ".join(each.path))]
        return suspect.stored_at and suspect.stored_at.line

    return find


@pytest.fixture(scope="module")
def line_of(tmp_path_factory):
    """With 40 samples of a container, chance puts a true line in doubt about once in 2,500 times."""
    return storing_lines(tmp_path_factory.mktemp("stores"), 32768)


@pytest.fixture(scope="module")
def well_sampled_line_of(tmp_path_factory):
    return storing_lines(tmp_path_factory.mktemp("stores"), 8192)


@pytest.mark.parametrize(("name", "line", "is_certain"), MARKS, ids=[mark[0] for mark in MARKS])
def test_the_storing_line_is_named(line_of, well_sampled_line_of, name, line, is_certain):
    assert well_sampled_line_of(name) in (line, line if is_certain else None)
    assert line_of(name) in (line, None)


def test_few_samples_are_nearly_always_enough(line_of):
    assert len([name for name, _, is_certain in MARKS if is_certain and line_of(name) is None]) <= 2


@pytest.mark.parametrize("name", [*BUILT.split(), *MISLEADING.split()])
def test_no_line_is_named_without_evidence(line_of, name):
    assert line_of(name) is None


SERVICE = """
import collections, tracemalloc, hprof

PENDING = {}

def remember(n, payload):
    PENDING[n] = payload

def serve(first, count):
    for n in range(first, first + count):
        remember(n, b"%4000d" % n)
"""
OTHER_ALLOCATOR = "debug" if FREE_THREADED else "malloc_debug"
STORE = "PENDING[n] = payload"
CROWD = """
hprof.start()
made = []
for n in range(1500):
    serve(n, 1)
    for _ in range(3):
        code = compile("collections.deque()", "other", "eval")
        made.append((code, eval(code)))
"""
# Once the hooks are back, another table of the same size may be at the followed one's address.
UNHOOKED = """
tracemalloc.start()
profiler = hprof.start()
serve(0, 1500)
tracemalloc.stop()
values = list(PENDING.values())
PENDING.clear()
PENDING.update(enumerate(values))
del values
profiler.flush()
"""


@pytest.mark.parametrize(
    ("rest", "variables", "source"),
    [
        (
            "hprof.start(); serve(0, 1500)",
            {"PYTHONMALLOC": OTHER_ALLOCATOR},
            STORE,
        ),
        ("hprof.start({'tracking': {'enabled': True}}); serve(0, 1500)", {}, STORE),
        ("serve(0, 400); hprof.start(); serve(400, 2400)", {}, STORE),
        (CROWD, {}, STORE),
        ("serve(0, 1500); hprof.start()", {}, None),
        (UNHOOKED, {}, None),
    ],
    ids=["another allocator", "tracking", "late start", "more tables than fit", "filled before", "unhooked"],
)
def test_in_other_circumstances(tmp_path, rest, variables, source):
    running.python(tmp_path, f"{SERVICE}\n{rest}\nhprof.snapshot('heap.hpdump')", env=variables)
    suspects = hprof.load(tmp_path / "heap.hpdump").report()["suspects"]
    [suspect] = [each for each in suspects if "PENDING (dict)" in each["path"]]
    assert (suspect["stored_at"] or {}).get("source") == source


def test_every_view_has_it_when_the_table_itself_does_not_fit(tmp_path):
    running_out.program(
        tmp_path,
        """
        start().configure({"sampling.interval": "64KiB"})
        def remember(payload):
            HOARD.append(payload)
        for n in range(2000):
            remember(b"%4000d" % n)
        try:
            HOARD.extend(range(1 << 44))
        except MemoryError:
            wait_for(lambda: EVENTS)
        """,
    )
    [dump] = running_out.oom_dumps(tmp_path)
    place = running_out.report_of(dump)["suspects"][0]["stored_at"]
    assert (place["function"], place["source"], place["user"]) == ("remember", "HOARD.append(payload)", True)
    where = f"program.py:{place['line']} in remember"
    text = running.hprof(tmp_path, "report", dump).stdout
    assert f"    stored by  {where}    HOARD.append(payload)\n    allocated  " in text
    running.hprof(tmp_path, "report", dump, "--html", "page.html")
    row = (tmp_path / "page.html").read_text().partition("Stored by")[2].partition("</dd>")[0]
    assert where in row and "HOARD.append(payload)" in row


def test_no_frame_is_read_when_a_saved_stack_is_freed(tmp_path):
    include = f"-I{sysconfig.get_path('include')}"
    library = compile_library(PROGRAM.with_name("switch.c"), tmp_path / "switch.so", include)
    source = "import ctypes, sys, hprof; hprof.start(); ctypes.PyDLL(sys.argv[1]).switch_stacks()"
    assert running.python(tmp_path, source, library).stderr == ""


@pytest.mark.parametrize("native", [True, False])
@needs_objects_in_malloc
def test_a_table_that_went_to_libcs_free_is_not_read_past_its_end(tmp_path, native):
    include = f"-I{sysconfig.get_path('include')}"
    library = compile_library(PROGRAM.with_name("wrong_free.c"), tmp_path / "wrong_free.so", include)
    source = f"""
        import ctypes, sys, hprof
        hprof.start({{"sampling.native": {native}}})
        assert any(ctypes.PyDLL(sys.argv[1]).replace_with_shorter() for _ in range(8))
    """
    assert running.python(tmp_path, source, library).stderr == ""

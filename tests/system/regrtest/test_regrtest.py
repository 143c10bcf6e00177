"""CPython's own regression suite gives the same results under hprof, at its most intrusive, as without it.

Each module runs under hprof, and whatever does not pass there runs without it too. No resource is enabled, so
the tests stay on loopback. HPROF_TEST_MODULES chooses other modules, such as "gc asyncio.test_tasks".
"""

import importlib.util
import os
import re
import signal
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

from builds import FREE_THREADED
from running import environment

# The slowest come first, so that the others fill the time in which those wait.
MODULES = """
subprocess signal multiprocessing_processes multiprocessing_misc io threading weakref
faulthandler tracemalloc gc sys os posix ssl
asyncio.test_subprocess asyncio.test_unix_events asyncio.test_streams asyncio.test_locks
dict list set deque ordered_dict defaultdict collections array bytes memoryview heapq bisect queue range
weakset finalization
thread threading_local threadedtempfile threadsignals fork1 wait3 wait4 popen pty atexit resource
mmap ctypes sqlite3 zlib hashlib struct pyexpat select poll epoll selectors fcntl
generators coroutines asyncgen context frame code exceptions class descr scope funcattrs functools
json marshal copy types float
"""
CHOSEN = os.environ.get("HPROF_TEST_MODULES", MODULES).split()
SETTINGS = {
    "HPROF": "1",
    "HPROF_SAMPLING_INTERVAL": "4KiB",
    "HPROF_DUMP_EVERY": "500ms",
    "HPROF_DISK_BUDGET": "32MiB",
}
TOO_COSTLY = ["test_large_pool"]  # its 200 workers would ask for 400 snapshots a second
CASES = Path(__file__).parent / "cases"
AT_ONCE = 4
HANG_SECONDS = 900
WHOLE = "the module"
ENDINGS = {0: "ran", 2: "ran", 3: "changed its environment", 4: "ran no test"}


def known_differences():
    """The rows of the manual's table: each test, and whether it is sure to differ on this Python."""
    page = (Path(__file__).parents[3] / "docs/reference/limits.md").read_text()
    rows = re.findall(r"^\| `(test_[\w.]+)` \| ([^|]+) \|", page, re.MULTILINE)
    version = "{}.{}".format(*sys.version_info)
    here = ["always", "at times", f"on {version}", "without the GIL" if FREE_THREADED else "with the GIL"]
    return {name: when != "at times" for name, when in rows if when in here}


def run_module(folder, module, *, profiled, only=()):
    """How each test ended, and the module as a whole; and what was printed."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    results, log = folder / "results.xml", folder / "log"
    # A process of its own rather than a worker, since hprof takes no snapshots of a short-lived child.
    command = [sys.executable, "-m", "test", "-W", "--fail-env-changed", f"--junit-xml={results}"]
    command += [f"--timeout={HANG_SECONDS}", *(f"--match={name}" for name in only), f"test_{module}"]
    command += [f"--ignore={name}" for name in TOO_COSTLY]
    if (CASES / f"test_{module}.py").exists():
        command.append(f"--testdir={CASES}")
    settings = SETTINGS | {"HPROF_OUTPUT_DIR": folder / "dumps"} if profiled else {}
    with log.open("w") as output:
        process = subprocess.Popen(
            ["env", "--default-signal", *command],  # a background job ignores SIGINT, which tests need
            cwd=folder,
            env=environment(**settings),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        status = process.wait(HANG_SECONDS + 60)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        status = process.wait()
    printed = log.read_text(errors="replace")
    ended = read_results(results) if results.exists() else {}
    ended[WHOLE] = ENDINGS.get(status, f"crashed or hung with status {status}")
    if ended[WHOLE] == "ran" and "was modified by" in printed:  # a failed test hides this from the status
        ended[WHOLE] = ENDINGS[3]
    dumps = list(folder.glob("dumps/*.hpdump"))
    for dump in dumps:
        dump.unlink()
    return ended, printed, len(dumps)


def read_results(path):
    ended = {}
    for case in ElementTree.parse(path).iter("testcase"):
        name = case.get("name", "").partition(" ")[0]
        marks = {child.tag for child in case} & {"error", "failure", "skipped"}
        if ended.get(name, "passed") == "passed":
            ended[name] = min(marks, default="passed")
    return ended


def compare(folder, module):
    """Every result under hprof, those that differ without it, the output, and a count of dumps."""
    profiled, printed, dumps = run_module(folder, module, profiled=True)
    unusual = [name for name, outcome in profiled.items() if outcome not in ("passed", "ran")]
    # What failed in a class's set-up has no name that --match takes.
    only = unusual if all(name.startswith("test") for name in unusual) else ()
    plain = run_module(folder, module, profiled=False, only=only)[0] if unusual else {}
    different = {name: profiled[name] for name in unusual if plain.get(name) != profiled[name]}
    return profiled, different, printed, dumps


def problems_of(folder, module):
    profiled, different, printed, dumps = compare(folder, module)
    problems = [] if len(profiled) > 1 else ["no test ran"]
    for name, is_sure in known_differences().items():
        if name.startswith(f"test_{module}."):
            if f"test.{name}" not in profiled or (is_sure and f"test.{name}" not in different):
                problems.append(f"docs/reference/limits.md lists {name}, which does not differ")
            different.pop(f"test.{name}", None)
    # Some of CPython's tests fail now and then on a busy machine. A crash or a hang gets no second run.
    if different and not different.get(WHOLE, "").startswith("crashed"):
        again = compare(folder, module)[1]
        if once := different.keys() - again.keys():
            warnings.warn(
                f"{module}: differed in one run of two: {sorted(once)}\n{printed[-5000:]}", stacklevel=1
            )
        different = {name: how for name, how in again.items() if name in different or name == WHOLE}
    problems += [f"{name}: {outcome} under hprof only" for name, outcome in different.items()]
    return problems, printed, dumps


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    assert importlib.util.find_spec("test.test_gc"), f"{sys.executable} was installed without CPython's tests"
    folder = tmp_path_factory.mktemp("regrtest")
    pool = ThreadPoolExecutor(AT_ONCE)
    yield {module: pool.submit(problems_of, folder, module) for module in CHOSEN}
    pool.shutdown(cancel_futures=True)


@pytest.mark.timeout(4 * HANG_SECONDS)
@pytest.mark.parametrize("module", CHOSEN)
def test_results_are_the_same(runs, module):
    problems, printed, _ = runs[module].result()
    print(printed[-30_000:])
    assert problems == []


def test_snapshots_were_taken_meanwhile(runs):
    assert sum(run.result()[2] for run in runs.values()) >= len(runs) / 4

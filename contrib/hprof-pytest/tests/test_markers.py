"""Each case is a real pytest process."""

import subprocess
import sys
import textwrap
from xml.etree import ElementTree

import pytest

CASES = """
import ctypes, json, logging, mmap, os, subprocess, sys, threading, warnings
import pytest
import hprof

class Registry:
    def __init__(self):
        self.seen = []

REGISTRY = Registry()
UNDER_HPROF = bool(hprof.current())

def build(count):
    rows = [bytes(1000) for _ in range(count)]
    return len(rows)

@pytest.fixture
def basket():
    return []

@pytest.fixture
def large():
    return bytearray(30 << 20)

@pytest.mark.hprof_peak("10MiB")
def test_under_peak(large):
    for _ in range(5):
        build(8000)

def use_arena(mebibytes):
    with mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE) as arena:
        for _ in range(mebibytes * 16):
            arena.write(b"x" * 65536)

@pytest.mark.hprof_peak("10MiB")
def test_reserves_much_and_uses_little():
    use_arena(4)

@pytest.mark.hprof_peak("10MiB")
def test_uses_much_of_a_reservation():
    use_arena(20)

@pytest.mark.hprof_peak("10MiB")
def test_over_peak():
    build(20_000)

@pytest.mark.hprof_peak(limit=10 << 20)
def test_over_peak_in_a_thread():
    thread = threading.Thread(target=build, args=[20_000])
    thread.start()
    thread.join()

@pytest.mark.hprof_peak("10 MB")
def test_brief_spike():
    b"x" * (REGISTRY and 40 << 20)

@pytest.mark.hprof_no_leaks
def test_leak():
    for number in range(200):
        REGISTRY.seen.append(bytes(1000))

@pytest.mark.hprof_no_leaks
def test_native_leak():
    ctypes.CDLL(None).calloc(1, 100_000)

@pytest.mark.hprof_no_leaks
def test_leak_of_pythons_memory_in_c():
    for _ in range(100):
        ctypes.pythonapi.PyMem_Malloc(1000)

@pytest.mark.hprof_no_leaks(allow="1MiB")
def test_allowed_leak():
    REGISTRY.seen.append(bytes(500_000))

@pytest.mark.hprof_no_leaks
@pytest.mark.hprof_peak("50MiB")
def test_no_leak(basket):
    import xml.dom.minidom, decimal
    basket.append(bytearray(1 << 20))
    cycle = [bytearray(1 << 20)]
    cycle.append(cycle)
    for number in range(500):
        print("output " * 20)
        logging.warning("record %d", number)
    warnings.warn("a warning")
    profiled = "import sys; sys.exit('hprof' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", profiled]) == UNDER_HPROF

@pytest.mark.hprof_no_leaks
def test_own_failure():
    kept = bytearray(1 << 20)
    assert not "its own reason"

@pytest.mark.hprof_no_leaks
@pytest.mark.xfail(strict=True)
def test_known_leak():
    REGISTRY.seen.append(bytes(500_000))

@pytest.mark.hprof_no_leaks
@pytest.mark.skip
def test_skipped():
    pass

@pytest.mark.hprof_peak("lots")
def test_wrong_size():
    pass

@pytest.mark.hprof_peak
def test_no_size():
    pass

def test_unmarked():
    assert bool(hprof.current()) == UNDER_HPROF
    assert sys.getprofile() is None
    if hprof.current():
        assert hprof.current().sampler.interval == 512 * 1024
"""

WAYS = {"alone": ([], []), "xdist": ([], ["-n", "2"]), "under hprof run": (["-m", "hprof", "run"], [])}


@pytest.fixture(scope="module", params=WAYS)
def outcomes(request, tmp_path_factory):
    """Each case's name, to "passed", "skipped" or the text of its failure."""
    folder = tmp_path_factory.mktemp("cases")
    (folder / "test_cases.py").write_text(textwrap.dedent(CASES))
    wrapper, flags = WAYS[request.param]
    command = [sys.executable, *wrapper, "-m", "pytest", "--strict-markers", "--junitxml=out.xml", *flags]
    command += ["-p", "no:flaky"]  # it would run every test in the place of pytest
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=240)
    assert done.returncode == 1, done.stdout + done.stderr
    assert (folder / "hprof-dumps").exists() == bool(wrapper)
    results = {}
    for case in ElementTree.parse(folder / "out.xml").iter("testcase"):
        assert case.find("error") is None, done.stdout
        failure = case.find("failure")
        verdict = "passed" if case.find("skipped") is None else "skipped"
        results[case.get("name").removeprefix("test_")] = verdict if failure is None else failure.text
    return results


def test_what_keeps_to_its_limits_passes(outcomes):
    passing = ("under_peak", "allowed_leak", "no_leak", "unmarked")
    assert {name: outcomes[name] for name in passing} == dict.fromkeys(passing, "passed")
    assert (outcomes["known_leak"], outcomes["skipped"]) == ("skipped", "skipped")


@pytest.mark.parametrize("case", ["over_peak", "over_peak_in_a_thread"])
def test_a_peak_names_the_owner_and_the_line(outcomes, case):
    headline, _, _, owner, line = outcomes[case].splitlines()
    assert float(headline.split()[5]) == pytest.approx(20_000 * 1041 / 2**20, rel=0.05)
    assert headline.endswith("over its limit of 10 MiB.")
    assert "build" in owner
    assert "list" in owner
    assert "test_cases.py:14 in " in line
    assert line.endswith("rows = [bytes(1000) for _ in range(count)]")


def test_a_spike_between_two_calls_names_the_line(outcomes):
    assert "peaked at 40" in outcomes["brief_spike"]
    assert 'in test_brief_spike    b"x" * ' in outcomes["brief_spike"]


def test_a_leak_names_the_owner_and_the_line(outcomes):
    headline, _, _, owner, line = outcomes["leak"].splitlines()
    assert float(headline.split()[3]) == pytest.approx(200 * 1041 / 1024, rel=0.05)
    assert "module test_cases → REGISTRY (Registry) → .seen (list)" in owner
    assert line.endswith("in test_leak    REGISTRY.seen.append(bytes(1000))")
    assert "PyMem_Malloc(1000)" in outcomes["leak_of_pythons_memory_in_c"]
    assert "native code" in outcomes["native_leak"]
    assert "calloc(1, 100_000)" in outcomes["native_leak"]


def test_other_failures_keep_their_own_words(outcomes):
    assert "its own reason" in outcomes["own_failure"]
    assert "leaked" not in outcomes["own_failure"]
    assert outcomes["wrong_size"].startswith("hprof_peak = 'lots': ")
    assert "hprof_peak() missing 1 required positional argument: 'limit'" in outcomes["no_size"]


def test_only_the_used_part_of_a_reservation_counts(outcomes):
    assert outcomes["reserves_much_and_uses_little"] == "passed"
    assert "over its limit" in outcomes["uses_much_of_a_reservation"]

"""`--hprof-baseline`"""

import pytest

from hprof_pytest._suite import baseline

SUITE = """
import functools, os
import pytest

WORSE = "WORSE" in os.environ
KEPT, LAST = [], [None]

@functools.cache
def model():
    text = bytearray(40 << 20)
    return [bytes(1000) for _ in range(3000)]

@pytest.fixture(scope="module")
def shared():
    return bytearray(40 << 20)

@pytest.mark.parametrize("turn", "ab")
def test_shares_what_is_made_once(turn, shared):
    import asyncio
    model()
    bytes(3 << 20)  # resident only if malloc has had such a block before

@pytest.mark.parametrize("turn", "ab")
def test_frees_what_another_left(turn):
    LAST[0] = None
    LAST[0] = bytearray(5 << 20) if turn == "a" else len(bytearray(5 << 20))

def test_peak():
    [bytes(1000) for _ in range(6000 if WORSE else 2500)]

def test_leak():
    KEPT.extend(bytes(1000) for _ in range(300 * WORSE))

def test_broken():
    assert WORSE
"""
HEAD = "# hprof-pytest baseline, format 1\n"


@pytest.fixture(scope="module")
def recorded(run, tmp_path_factory):
    """The folder of the suite, and the text of its baseline."""
    folder = tmp_path_factory.mktemp("suite")
    (folder / "test_it.py").write_text(SUITE)
    done = run(folder, "--hprof-baseline", "new/baseline.txt")
    assert list(done.failures) == ["test_broken"]
    assert "Recorded 6 tests in " in done.output
    return folder, (folder / "new/baseline.txt").read_text()


def test_the_file_has_each_tests_own_figures(recorded):
    figures = baseline.read(recorded[0] / "new/baseline.txt")
    assert figures["test_it.py::test_peak"].peak == pytest.approx(2500 * 1041, rel=0.2)
    assert figures["test_it.py::test_frees_what_another_left[a]"].left == pytest.approx(5 << 20, rel=0.1)
    assert figures["test_it.py::test_frees_what_another_left[b]"].peak == pytest.approx(5 << 20, rel=0.1)
    first = figures["test_it.py::test_shares_what_is_made_once[a]"]
    assert first.peak == pytest.approx(3 << 20, rel=0.1)
    assert first.left < 100_000


def test_an_unchanged_suite_passes_in_part_and_with_the_file_elsewhere(run, recorded, tmp_path):
    folder, text = recorded
    (file := tmp_path / "baseline.txt").write_text(text)
    done = run(folder, "--hprof-baseline", str(file), "-k", "[b] or test_peak")
    assert done.status == 0, done.output
    assert f"Compared 3 tests with {file}: none grew." in done.output
    assert "Kept the figures of 3 tests" in done.output
    assert file.read_text() == text


def test_under_xdist_growth_fails_and_new_tests_are_recorded(run, recorded):
    folder, text = recorded
    (file := folder / "baseline.txt").write_text(text)
    done = run(folder, "--hprof-baseline=baseline.txt", "-p", "xdist.plugin", "-n", "2", WORSE="1")
    assert done.failures.keys() == {"test_peak", "test_leak"}, done.output
    assert "The test's memory peaked at " in done.failures["test_peak"]
    assert "[bytes(1000) for _ in range(6000 if WORSE else 2500)]" in done.failures["test_peak"]
    assert "module test_it → KEPT (list)" in done.failures["test_leak"]
    assert f"delete this test's line in {file}" in done.failures["test_leak"]
    assert "2 failed, 5 passed" in done.output
    old, new = set(text.splitlines()), set(file.read_text().splitlines())
    assert old < new
    assert [line.split()[2] for line in new - old] == ["test_it.py::test_broken"]


def test_a_foreign_file_stops_the_run_and_is_kept(run, recorded):
    done = run(recorded[0], "--hprof-baseline", "test_it.py")
    assert done.status == pytest.ExitCode.USAGE_ERROR
    assert "test_it.py is not a baseline" in done.output
    assert (recorded[0] / "test_it.py").read_text() == SUITE


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b"\x00\xff", "is not a baseline"),
        (HEAD.replace("1", "2").encode(), "is not a baseline that this version can read"),
        (f"{HEAD}1 2 a\n<<<<<<< HEAD\n".encode(), "is damaged at line 3"),
        (f"{HEAD}1 2".encode(), "is damaged at line 2"),
        (HEAD.encode() + b"1 2 \xff", "is damaged at line 2"),
    ],
)
def test_a_damaged_file_is_never_written(tmp_path, content, fault):
    (file := tmp_path / "baseline.txt").write_bytes(content)
    with pytest.raises(pytest.UsageError, match=fault):
        baseline.add(file, {"new": baseline.Figures(1, 2)})
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [content]

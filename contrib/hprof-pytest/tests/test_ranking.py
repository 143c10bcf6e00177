"""`--hprof`, and what it and the markers take for a leak."""

import shutil
from pathlib import Path

import pytest

CASES = Path(__file__).parent / "cases"
LEAKS = {
    "test_unbounded_cache": ("render (_lru_cache_wrapper)", "in render    return bytes(5000)"),
    "test_beside_a_bounded_cache": ("AUDIT (list)", "in lookup    AUDIT.append(bytes(4000))"),
    "test_new_keys": ("SESSIONS (dict)", "in session    SESSIONS[key] = bytes(3000)"),
    "test_list_that_is_made_on_first_use": ("LOG (Log) → .lines (list)", "in Log.add"),
    "test_into_a_shared_fixture": ("a shared fixture (Log) → .lines (list)", "in Log.add"),
    "test_in_a_fixture": ("USERS (dict)", "in user"),
    "test_into_linecache": ("module linecache → cache (dict)", "in test_into_linecache"),
    "test_loggers": (".loggerDict (dict)", "in test_loggers"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    for name in ("healthy", "leaking"):
        shutil.copy(CASES / f"{name}.py", folder / f"test_{name}.py")
    return folder


@pytest.fixture(scope="module")
def ranked(run, folder):
    done = run(folder, "--hprof")
    assert done.status == 0, done.output
    return done


def test_the_leaks_are_ranked_with_owner_and_line_and_nothing_else_is(ranked):
    rows = ranked.ranking("Left behind")
    assert rows.keys() == LEAKS.keys(), ranked.output
    for name, (owner, line) in LEAKS.items():
        assert owner in rows[name]
        assert line in rows[name]
    names = list(rows)
    assert names.index("test_unbounded_cache") < names.index("test_in_a_fixture")


def test_a_leak_that_is_small_in_each_test_is_added_up(ranked):
    [row] = ranked.ranking("Left behind a little at a time").values()
    assert "SEEN (dict)" in row
    assert "SEEN[number] = bytes(20_000)" in row


def test_caches_are_shown_apart(ranked):
    assert "test_healthy.BY_LANGUAGE" in ranked.ranking("Caches that fill once, which are not counted")


def test_the_highest_peak_has_its_owner_and_no_shared_fixture_has_one(ranked):
    rows = ranked.ranking("Highest peaks")
    name, text = next(iter(rows.items()))
    assert name == "test_peak"
    assert float(text.split()[0]) == pytest.approx(20_000 * 1041 / 2**20, rel=0.15)
    assert "kept by    thread MainThread → test_peak" in text
    assert "rows = [bytes(1000) for _ in range(20_000)]" in text
    assert "test_shared_fixtures" not in rows


def test_the_marker_passes_the_healthy_and_fails_a_leak_through_a_cache(run, folder):
    leak = "test_leaking.py::test_new_keys"
    done = run(folder, "-p", "mark_all", "test_healthy.py", leak, PYTHONPATH=str(CASES))
    assert list(done.failures) == ["test_new_keys"], done.output


def test_a_cache_that_gains_a_key_in_test_after_test_is_a_leak_also_under_xdist(run, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import functools, sys, pytest\n"
        "@functools.cache\n"
        "def report(day): return bytes(200_000)\n"
        "@pytest.mark.parametrize('day', range(12))\n"
        "def test_day(day):\n"
        "    report(day)\n"
        "    assert day or 'numpy' not in sys.modules  # only the analysis of a leak imports it\n"
    )
    done = run(tmp_path, "--hprof", "-p", "xdist.plugin", "-n", "1")
    assert done.status == 0, done.output
    rows = done.ranking("Left behind")
    assert len(rows) == 10, done.output
    assert all("report (_lru_cache_wrapper)" in row for row in rows.values())
    assert len(done.ranking("Highest peaks")) == 10


def test_a_run_without_flags_or_markers_loads_nothing(run, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "def test_it(pytestconfig):\n"
        "    assert [name for name in sys.modules if name.startswith('hprof')] == ['hprof_pytest']\n"
        "    assert not pytestconfig.pluginmanager.has_plugin('hprof-runs')\n"
    )
    done = run(tmp_path)
    assert done.status == 0, done.output

"""Plugins that wrap or replace the run of a test go on working, and the verdict still counts under them."""

from pathlib import Path

import pytest

OLDER_PYTEST = Path(__file__).parents[3] / ".ci/cache/flask-3.1.3/site-packages"
SUITE = """
import pathlib
import pytest

@pytest.mark.hprof_no_leaks
@pytest.mark.flaky(reruns=1)
def test_fails_at_first():
    tried = pathlib.Path("tried")
    assert tried.exists() or tried.touch()

@pytest.mark.hprof_peak("1MiB")
def test_too_much():
    b"x" * (len(__name__) << 20)
"""
# As a plugin may, it logs by the config's hooks and not by the test's.
OWN_WAY = """
from _pytest.runner import call_and_report

def pytest_runtest_protocol(item, nextitem):
    for when, arguments in ("setup", {}), ("call", {}), ("teardown", {"nextitem": nextitem}):
        item.config.hook.pytest_runtest_logreport(report=call_and_report(item, when, False, **arguments))
    return True
"""


@pytest.mark.parametrize(
    ("arguments", "counts"),
    [
        ("-p pytest_rerunfailures --reruns 1 --hprof", "1 failed, 1 passed, 2 rerun"),
        ("-p flaky.flaky_pytest_plugin --force-flaky", "1 failed, 1 passed"),
        ("-p pytest_forked --forked -k too_much --hprof", "1 failed, 1 deselected"),
        ("-p own_way -k too_much", "1 passed, 1 deselected, 1 error"),
    ],
    ids=["rerunfailures", "flaky", "forked", "own way"],
)
def test_both_work(run, tmp_path, arguments, counts):
    suite = SUITE if "reruns" in arguments else SUITE.replace("@pytest.mark.flaky(reruns=1)", "")
    (tmp_path / "test_it.py").write_text(suite)
    (tmp_path / "own_way.py").write_text(OWN_WAY)
    # pytest-forked can't send the reports of pytest 9.2, so it gets the older one that setup.sh installs.
    path = f"{tmp_path}:{OLDER_PYTEST}" if "--forked" in arguments else str(tmp_path)
    done = run(tmp_path, *arguments.split(), "-W", "ignore", PYTHONPATH=path)
    assert f" {counts} in " in done.output
    assert list(done.failures) == ["test_too_much"]
    assert "over its limit of 1 MiB" in done.failures["test_too_much"]
    assert ("test_too_much" in done.ranking("Highest peaks")) == ("--hprof" in arguments)

"""`--hprof`, `--hprof-baseline` and two markers. A run that uses none of them imports only this file."""

import pytest

_MARKERS = {
    "hprof_peak": '(limit): fail if what the test allocates is ever more than `limit`, such as "50MiB".',
    "hprof_no_leaks": '(allow="16KiB"): fail if more than `allow` of what the test allocates outlives it.',
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hprof", "memory of tests")
    group.addoption(
        "--hprof", action="store_true", help="Rank the tests by their peak and by what they leave behind."
    )
    group.addoption(
        "--hprof-baseline",
        metavar="FILE",
        help="Fail the tests that use more memory than FILE says, and record those that it lacks.",
    )


def pytest_configure(config: pytest.Config) -> None:
    for name, description in _MARKERS.items():
        config.addinivalue_line("markers", name + description)
    if _watches_all(config) and not hasattr(config, "workerinput"):
        from hprof_pytest._suite.summary import Summary

        config.pluginmanager.register(Summary(config), "hprof-summary")


def pytest_collection_finish(session: pytest.Session) -> None:
    """Hooks that are registered this late go around those of every other plugin."""
    config = session.config
    marked = {item for item in session.items if any(mark.name in _MARKERS for mark in item.iter_markers())}
    if (marked or _watches_all(config)) and not config.pluginmanager.has_plugin("hprof-runs"):
        from hprof_pytest._runs import Runs

        config.pluginmanager.register(Runs(config, marked, _watches_all(config)), "hprof-runs")


def _watches_all(config: pytest.Config) -> bool:
    return bool(config.getoption("hprof")) or config.getoption("hprof_baseline") is not None

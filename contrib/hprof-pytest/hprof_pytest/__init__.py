"""The markers `hprof_peak(limit)` and `hprof_no_leaks(allow="16KiB")`. Other tests are left alone."""

from collections.abc import Generator

import pytest
from _pytest.runner import runtestprotocol

from hprof_pytest._markers import DESCRIPTIONS, Limits, is_marked
from hprof_pytest._watch import Watch

_STRICT_PASS = "[XPASS(strict)] "
_WATCH = pytest.StashKey[Watch]()


def pytest_configure(config: pytest.Config) -> None:
    for description in DESCRIPTIONS:
        config.addinivalue_line("markers", description)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    """Holds back the test's reports: what it leaked is known only once its fixtures are gone."""
    if not is_marked(item):
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    with Watch() as watch:
        item.stash[_WATCH] = watch
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        del item.stash[_WATCH]
        call = next((report for report in reports if report.when == "call"), None)
        # The traceback of a test that failed keeps its locals, which would read as a leak.
        failure = watch.judge() if call and (call.passed or _passed_unexpectedly(call)) else None
    if call and failure:
        _fail(call, failure)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    if _WATCH not in item.stash:
        return (yield)
    with item.stash[_WATCH].measuring(Limits.of(item)):
        return (yield)


def _passed_unexpectedly(report: pytest.TestReport) -> bool:
    return isinstance(report.longrepr, str) and report.longrepr.startswith(_STRICT_PASS)


def _fail(report: pytest.TestReport, message: str) -> None:
    if _passed_unexpectedly(report):
        report.wasxfail = str(report.longrepr).removeprefix(_STRICT_PASS)
    report.outcome = "skipped" if hasattr(report, "wasxfail") else "failed"
    report.longrepr = message

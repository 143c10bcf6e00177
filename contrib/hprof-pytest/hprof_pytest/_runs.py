"""Follows each run of a test, whichever plugin runs it and however often. It only wraps hooks."""

from collections.abc import Generator
from contextlib import ExitStack, nullcontext
from typing import Any

import pytest

from hprof_pytest._held_back import HeldBack
from hprof_pytest._markers import Limits
from hprof_pytest._profiler import FAULTS
from hprof_pytest._suite.suite import Suite
from hprof_pytest._watch import Watch

_STRICT_PASS = "[XPASS(strict)] "
_around = pytest.hookimpl(wrapper=True, tryfirst=True)
_within = pytest.hookimpl(wrapper=True, trylast=True)


class Runs:
    def __init__(self, config: pytest.Config, marked: set[pytest.Item], watches_all: bool) -> None:
        self._marked = marked
        self._shared: dict[pytest.FixtureDef[Any], None] = {}
        self._suite = Suite(config, self._fixtures) if watches_all else None
        self._run = ExitStack()
        self._watch: Watch | None = None
        self._held_back: HeldBack | None = None  # if the plugin may fail this run
        self._passed: pytest.TestReport | None = None
        self._is_logged = False

    def _fixtures(self) -> list[object]:
        return [each.cached_result[0] for each in self._shared if each.cached_result]

    def _end_run(self) -> None:
        self._watch = self._held_back = self._passed = None
        self._run.close()

    @_around
    def pytest_runtest_protocol(self, nextitem: pytest.Item | None) -> Generator[None, object, object]:
        if self._suite:
            self._suite.between_tests(is_last=nextitem is None)
        try:
            return (yield)
        finally:
            self._end_run()

    @_within
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        if not self._held_back and (item in self._marked or (self._suite and self._suite.fails_tests)):
            self._held_back = self._run.enter_context(HeldBack(item.session))
        if self._suite:
            self._suite.begin()
        with self._suite.sampling() if self._suite else nullcontext():
            return (yield)

    @_around
    def pytest_fixture_setup(self, fixturedef: "pytest.FixtureDef[Any]") -> Generator[None, object, object]:
        """A fixture that tests share is no part of the first that asks for it."""
        with ExitStack() as pause:
            if fixturedef.scope != "function":
                self._shared[fixturedef] = None
                if lease := self._watch or (self._suite and self._suite.lease):
                    pause.enter_context(lease.sampling(None))
            return (yield)

    @_within
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        with ExitStack() as measuring:
            if item in self._marked:
                self._watch = self._run.enter_context(Watch(Limits.of(item)))
            if self._suite:
                measuring.callback(self._suite.has_run)
                measuring.enter_context(self._suite.sampling())
            if self._watch:
                measuring.enter_context(self._watch.measuring())
            return (yield)

    @_around
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call":
            # The traceback of a test that failed keeps its locals, which would read as a leak.
            self._passed = report if report.passed or _passed_unexpectedly(report) else None
            self._is_logged = False
            if self._held_back:
                self._held_back.report = self._passed
        elif report.when == "teardown":
            try:
                if self._passed and report.passed:
                    self._judge(item, report if self._is_logged else self._passed)
                if self._suite:
                    self._suite.end(report)
            finally:
                self._end_run()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """If a plugin has logged the pass by a way of its own, only the teardown is left to fail."""
        self._is_logged |= report is self._passed

    def _judge(self, item: pytest.Item, report: pytest.TestReport) -> None:
        if self._held_back:
            (getattr(item, "funcargs", None) or {}).clear()  # pytest is about to drop the fixtures' values
        try:
            failures = self._watch.judge(self._fixtures) if self._watch else []
            failures += self._suite.judge(item, bool(failures)) if self._suite else []
        except FAULTS as error:
            failures = [f"hprof could not judge this test's memory: {error!r}"]
        if failures and self._held_back:  # a ranking fails no test
            _fail(report, "\n\n".join(failures))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        if self._suite:
            self._suite.finish()


def _passed_unexpectedly(report: pytest.TestReport) -> bool:
    return isinstance(report.longrepr, str) and report.longrepr.startswith(_STRICT_PASS)


def _fail(report: pytest.TestReport, message: str) -> None:
    if _passed_unexpectedly(report):
        report.wasxfail = str(report.longrepr).removeprefix(_STRICT_PASS)
    report.outcome = "skipped" if hasattr(report, "wasxfail") else "failed"
    report.longrepr = message

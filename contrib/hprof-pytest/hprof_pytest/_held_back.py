"""Keeps a test's report from being logged until after its teardown, when a leak is known."""

from typing import Any, Self

import pytest


class HeldBack:
    """A hook can't be held up by wrapping it. But whoever runs a test gets its hooks from `gethookproxy`."""

    def __init__(self, session: pytest.Session) -> None:
        self._attributes, self._hooks_of = vars(session), session.gethookproxy
        self._shadowed = self._attributes.get("gethookproxy")
        self._waiting: list[Any] = []
        self.report: pytest.TestReport | None = None

    def __enter__(self) -> Self:
        self._attributes["gethookproxy"] = lambda path: _Hooks(self._hooks_of(path), self)
        return self

    def __exit__(self, *exception: object) -> None:
        del self._attributes["gethookproxy"]
        if self._shadowed:
            self._attributes["gethookproxy"] = self._shadowed
        report, self.report = self.report, None
        for hooks in self._waiting:
            hooks.pytest_runtest_logreport(report=report)

    def log(self, hooks: Any, report: pytest.TestReport) -> None:
        if report is self.report:
            self._waiting.append(hooks)
        else:
            hooks.pytest_runtest_logreport(report=report)


class _Hooks:
    def __init__(self, hooks: Any, held_back: HeldBack) -> None:
        self._hooks, self._held_back = hooks, held_back

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._held_back.log(self._hooks, report)

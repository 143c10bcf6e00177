"""Gathers the results of the processes that run tests. It alone prints them and writes the baseline."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import pytest

from hprof_pytest import _thresholds as thresholds
from hprof_pytest._explain import printable, size
from hprof_pytest._suite import baseline
from hprof_pytest._suite.survivors import Results


class Summary:
    def __init__(self, config: pytest.Config) -> None:
        self._ranks, self._path = config.getoption("hprof"), baseline.path_of(config)
        self._old = baseline.read(self._path) if self._path else {}
        self._all = Results()
        self._caches: Counter[str] = Counter()
        self._unwritten = ""

    def add(self, data: Mapping[str, Any]) -> None:
        results = Results(**data)
        self._all.peaks |= results.peaks
        self._all.leaks |= results.leaks
        self._all.figures |= results.figures
        self._all.spread += results.spread
        self._all.notes += results.notes
        self._all.unranked += results.unranked
        self._caches.update(results.caches)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.add(vars(report).pop("hprof_results", {}))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.add(getattr(node, "workeroutput", {}).pop("hprof_results", {}))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._path and (new := self._new()):
            try:
                baseline.add(self._path, new)
            except pytest.UsageError as error:
                self._unwritten = str(error)
                session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def _new(self) -> dict[str, baseline.Figures]:
        rows = self._all.figures.items()
        return {key: baseline.Figures(peak, left) for key, (peak, left, _) in rows if key not in self._old}

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        lines = [*(self._rankings() if self._ranks else ()), *self._of_baseline(), *self._all.notes]
        terminalreporter.section("hprof")
        for line in "\n".join(lines).rstrip().splitlines():
            terminalreporter.line(line)

    def _rankings(self) -> Iterator[str]:
        results = self._all
        if not results.peaks:
            yield "No test passed, so there is none to rank."
            return
        yield "Highest peaks"
        yield from _rows(results.peaks)
        yield ""
        if results.leaks:
            yield "Left behind"
            yield from _rows(results.leaks)
            if more := max(len(results.leaks) - thresholds.ROWS, 0) + results.unranked:
                yield f"  Up to {_tests(more)} more left over {size(thresholds.LEAST_LEFT)}."
        else:
            yield f"No test was found to leave more than {size(thresholds.LEAST_LEFT)} behind."
        if results.spread:
            yield from ("", "Left behind a little at a time")
            for left, count, lines in sorted(results.spread, reverse=True)[: thresholds.ROWS]:
                yield from _row(f"by {count:,} tests or more", left, lines)
        caches = [
            (name, amount)
            for name, amount in self._caches.most_common(thresholds.ROWS)
            if amount > thresholds.LEAST_LEFT
        ]
        if caches:
            yield from ("", "Caches that fill once, which are not counted")
            yield from (line for name, amount in caches for line in _row(name, amount, []))
        yield ""

    def _of_baseline(self) -> Iterator[str]:
        if not self._path:
            return
        figures, new = self._all.figures, len(self._new())
        grown = sum(has_grown for _, _, has_grown in figures.values())
        if self._old:
            yield f"Compared {_tests(len(figures) - new)} with {self._path}: {grown or 'none'} grew."
        if self._unwritten:
            yield self._unwritten
        elif new or not self._old:
            yield f"Recorded {_tests(new)} in {self._path}."
        if absent := len(self._old.keys() - figures.keys()):
            yield f"Kept the figures of {_tests(absent)} that did not run or did not pass."


def _rows(ranking: Mapping[str, tuple[int, list[str]]]) -> Iterator[str]:
    for name in sorted(ranking, key=lambda name: -ranking[name][0])[: thresholds.ROWS]:
        yield from _row(name, *ranking[name])


def _row(name: str, amount: int, lines: list[str]) -> Iterator[str]:
    yield f"{size(amount):>11}  {printable(name)}"
    yield from (f"{'':11}{line}" for line in lines if line)


def _tests(count: int) -> str:
    return f"{count:,} test{'s' * (count != 1)}"

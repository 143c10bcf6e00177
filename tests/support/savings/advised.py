"""Runs one of the programs in this folder before and after the changes that hprof advises."""

import json
import sys
from pathlib import Path

import pytest

import hprof
from builds import FREED_AT_ONCE
from running import run

PROGRAMS = Path(__file__).parent


class Advised:
    def __init__(self, folder, program, cases, **env):
        env |= FREED_AT_ONCE
        self.folder, self._taken, self.reports = folder, {}, {}
        for when in ("before", "after"):
            done = run([sys.executable, PROGRAMS / program, when, f"{when}.hpdump", *cases], folder, env=env)
            self._taken[when] = json.loads(done.stdout)
            self.reports[when] = hprof.load(folder / f"{when}.hpdump").report()

    def check(self, case, kind, words):
        """The case has one piece of advice, and following it saves what it promises."""
        [advice] = [a for a in self.reports["before"]["advice"] if a["path"][1].split()[0] == case.upper()]
        assert advice["kind"] == kind
        assert words in advice["text"]
        saved = self._taken["before"][case] - self._taken["after"][case]
        assert saved == pytest.approx(advice["saving_bytes"], rel=0.25)

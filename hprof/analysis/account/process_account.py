"""What is known of the one process that a report is about, from its dump, its recorder file and its run."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.account.runs import Run
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.suspects.suspect import Suspect
from hprof.analysis.suspects.unowned import from_later_sites
from hprof.dumpfile.model import Site
from hprof.dumpfile.schema import TABLES

_DEFAULT_FACTS = {
    "pid": 0,
    "program": "",
    "rss_bytes": 0,
    "limit_bytes": None,
    "limit_kind": None,
    "reason": "manual",
}
_EVIDENCE = ("worker", "uncaught", "oom_kills")  # keys of a process record that only the account uses


@dataclass(frozen=True, eq=False)
class ProcessAccount:
    """A process that was killed has a recorder file that is later than its dump, and this joins the two."""

    analysis: FileAnalysis  # of its dump; of its recorder file if it left no dump
    profile: Profile  # that file's, perhaps filtered
    recorder: FileAnalysis | None = None
    ending: Mapping[str, Any] = field(
        default_factory=dict
    )  # `signal` and `oom_kill`, as `hprof run` saw them
    run: Run | None = None  # if the process was chosen from a folder

    def filtered(self, **conditions: object) -> Self:
        """A view with only the samples that pass a `SampleFilter`."""
        return replace(self, profile=self.profile.filtered(**conditions))

    def facts(self) -> dict[str, Any]:
        """A copy of the process record, brought up to date by the recorder if the process has died since."""
        facts = _DEFAULT_FACTS | self.analysis.contents.record("process")
        last = self.recorder.contents.record("process") if self.recorder else {}
        if last.get("reason") == "killed":
            # A program that is refused memory may hang, and then be killed: the refusal is still the cause.
            refused = facts["reason"] == "memory_error" and not self.ending.get("oom_kill")
            facts |= {
                key: value for key, value in last.items() if value and not refused and key != "consistent"
            }
        return {key: copy.deepcopy(value) for key, value in facts.items() if key not in _EVIDENCE}

    @property
    def latest(self) -> FileAnalysis:
        """The file that knows of the last moment: after a kill, the recorder."""
        return self.recorder if self.recorder and self.facts()["reason"] == "killed" else self.analysis

    def latest_sites(self) -> list[Site]:
        """The recorder's sites if they are the latest, and otherwise the dump's."""
        return (self.latest.profile.sites() if self._has_later_sites else []) or self.profile.sites()

    def suspects(self) -> list[Suspect]:
        """The dump's suspects. Under a filter, those with samples that pass, with just their sites."""
        if not self.profile.is_filtered:
            return self.analysis.suspects
        rows, kept = self.profile.sample_rows(), []
        for suspect in map(copy.copy, self.analysis.suspects):
            suspect.sites = self.analysis.blocks.sites(np.intersect1d(suspect.rows, rows))
            kept += [suspect] * bool(suspect.sites)
        return kept

    def suspects_since_dump(self) -> list[Suspect]:
        """What took more memory between the dump and the death than anything that the dump shows."""
        if not self._has_later_sites:
            return []
        latest = self.latest
        return from_later_sites(
            self.profile.sites(), latest.profile.sites(), self.analysis.suspects, latest.user_code
        )

    def history(self, name: str) -> list[dict[str, int]]:
        """The rows of a table by time, from the dump and then from the recorder."""
        by_time = {}
        for analysis in filter(None, (self.analysis, self.recorder)):
            table = analysis.contents.table(name)
            for values in zip(*(table[column].tolist() for column in TABLES[name]), strict=True):
                by_time[values[0]] = dict(zip(TABLES[name], values, strict=True))
        return [by_time[time] for time in sorted(by_time)]

    @property
    def _has_later_sites(self) -> bool:
        """A recorder has no samples, so a filter can't be applied to its sites."""
        return self.latest is not self.analysis and not self.profile.is_filtered

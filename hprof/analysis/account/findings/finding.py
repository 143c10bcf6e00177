"""A suspect, and where and when it was seen."""

import re
from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np

from hprof.analysis.account.files import File
from hprof.analysis.account.processes import Process
from hprof.analysis.allocations.blocks import Blocks
from hprof.analysis.allocations.lines import by_line, line_key
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.suspects.suspect import Suspect
from hprof.dumpfile.filter import SampleFilter, passing_parts
from hprof.dumpfile.model import Frame, Site

_TYPE_AND_COUNT = re.compile(r" \([^()]*\)$")


class Finding(NamedTuple):
    """`file` shows the suspect: as of its own time, or of the process's peak if `is_of_live_peak`."""

    suspect: Suspect
    file: File
    when: Literal["now", "peak"] = "now"
    is_of_live_peak: bool = False
    is_until_shutdown: bool = False  # of the peak, and freed only as the program ended

    @property
    def holder(self) -> tuple[str, ...]:
        """The names on the path to its holder, which are the same in every process. Empty without a root."""
        is_held = self.suspect.kind in ("retained", "copied")
        path = self.suspect.path[: self.suspect.holder_step + 1] if is_held else []
        return tuple(_TYPE_AND_COUNT.sub("", step).removeprefix("module ") for step in path)

    @property
    def line(self) -> Frame | None:
        """The line that allocated the most of it."""
        user_code = self.file.user_code
        lines = by_line(self.suspect.sites, user_code)
        return line_key(user_code.location(lines[0][0].stack)) if lines else None

    def is_past(self, process: Process) -> bool:
        """Whether it is known to have been freed."""
        return self.when == "peak" and (self.is_of_live_peak or self.file is not process.last)

    def filtered(self, filters: tuple[SampleFilter, ...]) -> Self | None:
        """With just the sites of its samples that pass. None if there are none."""
        sites = self._passing_sites(filters)
        whole = self.suspect.all_sites or self.suspect.sites
        return self._replace(suspect=replace(self.suspect, sites=sites, all_sites=whole)) if sites else None

    def _passing_sites(self, filters: tuple[SampleFilter, ...]) -> list[Site]:
        if self.is_of_live_peak or Profile(self.file.details).filters_sites(filters):
            pid = self.file.facts.get("pid", 0)
            return passing_parts(self.suspect.sites, filters, pid)
        blocks = Blocks(self.file.details, None, self.file.user_code)
        blocks.profile.filters = filters
        return blocks.sites(np.intersect1d(self.suspect.rows, blocks.profile.sample_rows()))

"""Turns stacks and sites into the maps that the JSON has."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from hprof.analysis.allocations.callers import telling_caller
from hprof.analysis.allocations.lines import by_line, fewer_sites, leading_lines, line_key, with_credible_peak
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.allocations.site_labels import bytes_by_label
from hprof.analysis.allocations.sites import add_up
from hprof.analysis.allocations.user_code import UserCode
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Frame, Site
from hprof.report.source import Sources

# Stacks share their frames in a file but not in JSON. Past this many characters, they are cut short.
_STACK_BUDGET = 1 << 26
_FRAME_CHARACTERS = 100
_FEW_FRAMES = 4
_LABELS_EACH = 20


class SiteEncoder:
    def __init__(self, contents: Contents) -> None:
        process = contents.record("process")
        self._contents, self._user_code = contents, UserCode(contents)
        self._sources = Sources(process.get("program", ""), process.get("time_ns", 0))
        self._interval = contents.record("sampling").get("interval", 0)
        self._budget = _STACK_BUDGET

    def stack(self, stack: Sequence[Frame]) -> list[dict[str, Any]]:
        stack = stack if self._budget > 0 else stack[:_FEW_FRAMES]
        self._budget -= sum(_FRAME_CHARACTERS + len(frame.function) + len(frame.file) for frame in stack)
        return [frame._asdict() | {"user": self._user_code.is_user(frame)} for frame in stack]

    def location(self, stack: Sequence[Frame]) -> dict[str, Any] | None:
        if (frame := self._user_code.location(stack)) is None:
            return None
        source = "" if frame.native else self._sources.line(frame.file, frame.line)
        return self.stack([frame])[0] | {"source": source}

    def site(self, site: Site) -> dict[str, Any]:
        return site._asdict() | {
            "stack": self.stack(site.stack),
            "location": self.location(site.stack),
            "labels": [each._asdict() for each in bytes_by_label([site])[:_LABELS_EACH]]
            if site.labels
            else [],
        }

    def sites(self, sites: Sequence[Site], most: int, only_live: bool = False) -> list[dict[str, Any]]:
        """Of too many, the smaller stacks of each line become one site, so that a line's sum stays whole."""
        wanted = [site for site in sites if site.live_bytes or not only_live]
        return [self.site(site) for site in fewer_sites(wanted, self._user_code, most, only_live)]

    def lines(
        self, sites: Sequence[Site], most: int, only_live: bool = False, with_callers: bool = False
    ) -> list[Mapping[str, Any]]:
        """One site for each line, with the sums of all its stacks, and the largest of those as its stack.

        `with_callers`, its `caller` is the one that tells these sites from the others of that line, or None.
        """
        wanted = (
            with_credible_peak(each, self._interval) for each in sites if each.live_bytes or not only_live
        )
        lines = leading_lines(by_line(wanted, self._user_code), most, only_live)
        if not with_callers:
            return [self.site(add_up(line)) for line in lines]
        return [self.site(add_up(line)) | {"caller": self._caller(line)} for line in lines]

    def _caller(self, line: Sequence[Site]) -> dict[str, Any] | None:
        every = self._every_line.get(self._line_of(line[0]), ())
        caller = telling_caller(line, every, self._user_code)
        return self.location([caller]) if caller else None

    def _line_of(self, site: Site) -> Frame | None:
        return line_key(self._user_code.location(site.stack))

    @cached_property
    def _every_line(self) -> dict[Frame | None, list[Site]]:
        lines = by_line(Profile(self._contents).sites(), self._user_code)
        return {self._line_of(line[0]): line for line in lines}

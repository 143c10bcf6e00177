"""What one screen says, as plain text. The live view and the printed one only lay this out."""

from collections.abc import Sequence

from hprof.analysis.queries.service import ranking, seconds_left, shared_lines
from hprof.analysis.queries.trend import WINDOW_SECONDS, Pauses
from hprof.cli._common.process_table import forecast, process_table
from hprof.cli._top.watch import Seen
from hprof.dumpfile.model import Frame
from hprof.report import layout
from hprof.report.formatting import counted, duration, printable, rate, size
from hprof.report.source import Sources

_MOST_TROUBLES = 3


class Figures:
    """Of one process or more. The figures at the top are those of the `leader`."""

    def __init__(self, seen: Sequence[Seen]) -> None:
        self._seen, self._standings = seen, [each.standing for each in seen]
        self._place = ranking(self._standings)[0]
        self.leader = seen[self._place]
        self.is_service = len(seen) > 1

    @property
    def title(self) -> str:
        first = self._seen[0]
        name = printable(first.standing.facts.get("program") or first.member.name)
        others = f" and {counted(len(self._seen) - 1, 'other process', 'other processes')}"
        return f"{name} (pid {first.member.pid})" + others * self.is_service

    def processes(self, most: int, with_limits: bool) -> list[str]:
        """Of too many, those that lead."""
        heading, *rows = process_table([(each.member, each.standing) for each in self._seen], with_limits)
        shown = ranking(self._standings)[:most]
        more = [f"and {len(rows) - most} more, which `hprof ps` lists"] * (len(rows) > most)
        return [heading, *(row for place, row in enumerate(rows) if place in shown), *more]

    @property
    def memory(self) -> list[str]:
        facts, pace = self.leader.standing.facts, self.leader.standing.pace
        whose = f" of process {self.leader.member.pid}" * self.is_service
        words = f"Memory{whose}: {size(facts['rss_bytes'])} resident"
        if self.leader.live_bytes is not None:
            words += f", {size(self.leader.live_bytes)} allocated and live"
        if pace.bytes_per_second:
            words += f", growing {rate(pace.bytes_per_second)} for {duration(pace.seconds)}"
        if not (limit := facts.get("limit_bytes")):
            return [words]
        kind = printable(str(facts.get("limit_kind"))).replace("_", " ")
        ahead = forecast(seconds_left(self._standings)[self._place])
        use = f"Limit ({kind}): {size(facts.get('used_bytes', 0))} of {size(limit)} in use"
        return [words, use + ahead + " at this pace" * ("full" in ahead)]

    @property
    def collections(self) -> str:
        return _pauses(self.leader.pauses)

    @property
    def notices(self) -> list[str]:
        """A note counts if it is true of all, since a master may never have loaded the user's code."""
        troubles = [each.trouble for each in self._seen if each.trouble][:_MOST_TROUBLES]
        answers = [each.notes for each in self._seen if each.has_answered]
        notes = [note for first in answers[:1] for note in first if all(note in each for each in answers)]
        return [*troubles, *notes]

    def lines(self, by_growth: bool, most: int, sources: Sources) -> list[tuple[str, str, str, str]]:
        """The growth, how long and where that was seen, the live bytes and the place."""
        lines = shared_lines(self._standings, by_growth)[:most]
        files = {line.location.file for line, _ in lines if line.location}
        rows = []
        for line, growing_in in lines:
            growth = f"{'+' if line.growth > 0 else '-'}{rate(abs(line.growth))}" * (abs(line.growth) >= 1)
            where = f" in {growing_in} of {len(self._seen)}" * (self.is_service and growing_in > 0)
            seen = growth and duration(line.seconds) + where
            rows.append(
                (growth, seen, size(line.live_bytes), printable(_place(line.location, files, sources)))
            )
        return rows

    def sources(self) -> Sources:
        facts = self.leader.standing.facts
        return Sources(facts.get("program", ""), facts.get("time_ns", 0))


def _place(frame: Frame | None, files: set[str], sources: Sources) -> str:
    if frame is None:
        return layout.place(None)
    location = frame._asdict() | {"source": "" if frame.native else sources.line(frame.file, frame.line)}
    if layout.place(location).startswith("/"):
        location["file"] = end_of_path(frame.file, files)
    return layout.place_and_source(location)


def end_of_path(file: str, files: set[str]) -> str:
    """A row can't wrap, so it has the last folder, and as many more as tell this file from the others."""
    parts = file.split("/")
    ends = ("/".join(parts[-count:]) for count in range(2, len(parts)))
    return next((end for end in ends if not any(other.endswith(f"/{end}") for other in files - {file})), file)


def _pauses(pauses: Pauses | None) -> str:
    if pauses is None:
        return f"GC: no collection in the last {WINDOW_SECONDS} s"
    return (
        f"GC: {counted(pauses.collections, 'pause')} in {duration(pauses.seconds)} "
        f"took {pauses.total_ns / 1e6:,.1f} ms, the longest {pauses.longest_ns / 1e6:,.1f} ms, "
        f"and freed {counted(pauses.freed_objects, 'object')}"
    )

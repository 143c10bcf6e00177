"""The warning that a dump was taken for, and the samples that it was about."""

from typing import NamedTuple

from hprof.analysis.allocations.lines import plain_name
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Frame


class LeakWarning(NamedTuple):
    function: str
    file: str
    line: int
    since_ns: int
    bytes: int
    bytes_per_second: float
    seconds_to_limit: float | None

    def is_of(self, stack: tuple[Frame, ...]) -> bool:
        return any(
            (frame.line, frame.file) == (self.line, self.file)
            and plain_name(frame.function) == plain_name(self.function)
            for frame in stack
        )


def warning_in(contents: Contents) -> LeakWarning | None:
    record = contents.record("leak")
    if not record.get("bytes_per_second"):
        return None
    return LeakWarning(
        record.get("function", ""),
        record.get("file", ""),
        record.get("line", 0),
        record.get("since_ns", 0),
        record.get("bytes", 0),
        record["bytes_per_second"],
        record.get("seconds_to_limit"),
    )

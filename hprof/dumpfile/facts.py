"""A file's `process` record, and what it implies. The profiled process uses this, so it needs no NumPy."""

from collections.abc import Mapping
from typing import Any

from hprof.dumpfile.maps import check_map
from hprof.dumpfile.names import RECORDER_SUFFIX
from hprof.dumpfile.recorder.reader import recorder_facts
from hprof.dumpfile.records import records
from hprof.dumpfile.schema import TABLES
from hprof.dumpfile.write import HEADER
from hprof.errors import DumpError

# The last reading of a killed process is older than the kill, so it falls short of the limit.
_AT_LIMIT_SHARE = 0.85


def is_at_limit(facts: Mapping[str, Any]) -> bool:
    """Whether so much of the limit was in use that a death which nobody saw is put down to memory."""
    return 0 < _AT_LIMIT_SHARE * (facts.get("limit_bytes") or 0) <= bytes_in_use(facts)


def bytes_in_use(facts: Mapping[str, Any]) -> int:
    """What counted against the limit, or the RSS where that was not read."""
    return int(facts.get("used_bytes") or facts.get("rss_bytes") or 0)


def read_facts(path: str) -> dict[str, Any]:
    """Of a recorder file, with its last reading. Raises DumpError."""
    if path.endswith(RECORDER_SUFFIX):
        return recorder_facts(path)
    facts: dict[str, Any] = {}
    try:
        with open(path, "rb") as file:
            if file.read(len(HEADER)) == HEADER:
                for record in records(file, path, len(HEADER), TABLES):
                    if record.kind in TABLES:
                        break
                    if record.kind == "process":
                        facts |= record.fields
        check_map("process", facts)
    except (OSError, ValueError) as error:
        raise DumpError(f"{path} can't be read: {error}") from None
    return facts

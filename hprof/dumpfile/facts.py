"""Reads only a file's `process` record. The profiled process uses this, so it does without NumPy."""

from typing import Any

from hprof.dumpfile.maps import check_map
from hprof.dumpfile.names import RECORDER_SUFFIX
from hprof.dumpfile.recorder import recorder_facts
from hprof.dumpfile.records import records
from hprof.dumpfile.schema import TABLES
from hprof.dumpfile.write import HEADER
from hprof.errors import DumpError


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

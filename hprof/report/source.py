"""The text of the source lines that a report points at."""

import io
import os
import tokenize

from hprof.analysis.graph.labels import shortened

_SUFFIXES = (".py", ".pyw", ".pyx", ".wsgi")
_LARGEST_FILE = 8 << 20


class Sources:
    """A dump may name any file, so only source files are opened. One changed since the dump is not quoted."""

    def __init__(self, program: str, time_ns: int) -> None:
        self._program, self._time_ns = os.path.basename(program), time_ns
        self._lines: dict[str, list[str]] = {}

    def line(self, file: str, number: int) -> str:
        if file not in self._lines:
            self._lines[file] = self._read(file)
        lines = self._lines[file]
        return shortened(lines[number - 1].strip(), 160) if 0 < number <= len(lines) else ""

    def _read(self, file: str) -> list[str]:
        try:
            if not os.path.isfile(file):
                return []
            status = os.stat(file)
            if status.st_size > _LARGEST_FILE or status.st_mtime_ns > self._time_ns > 0:
                return []
            if not file.endswith(_SUFFIXES) and os.path.basename(file) != self._program:
                return []
            with open(file, "rb") as stream:
                data = stream.read(_LARGEST_FILE)
            if not file.endswith(_SUFFIXES) and not data.startswith(b"#!"):
                return []
            encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
            return list(io.StringIO(data.decode(encoding, "replace"), newline=None))
        except (OSError, SyntaxError, ValueError, LookupError):
            return []

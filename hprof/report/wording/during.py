"""A suspect's labels in words: what follows "during"."""

from hprof.analysis.suspects.during.shares import leading
from hprof.analysis.suspects.suspect import Suspect

_MOST_KEYS = 4
_MOST_VALUES = 3
_LONGEST_LINE = 90


def during_lines(suspect: Suspect) -> list[str]:
    """As in "POST /quote (96%)" or "task resize (60%), task crop (35%)". An endpoint needs no key."""
    lines = []
    for values in leading(suspect)[:_MOST_KEYS]:
        parts = [
            f"{_name(key, value)} ({amount / suspect.bytes:.0%})"
            for key, value, amount in values[:_MOST_VALUES]
        ]
        line = ", ".join(parts)
        lines += [line] if len(line) <= _LONGEST_LINE else parts
    return lines


def _name(key: str, value: str) -> str:
    """A file may hold any text."""
    name = value if key == "endpoint" else f"{key} {value}"
    return name if name.isprintable() else ascii(name)[1:-1]

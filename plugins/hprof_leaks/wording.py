"""The line that tells of a leak."""

from __future__ import annotations

import os

from hprof_leaks.detector import Leak

_UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
_SAFE_IN_A_SHELL = frozenset("@%+=:,./-_")


def sentence(leak: Leak, program: str, limit_bytes: int | None, limit_kind: str | None) -> str:
    event, line, pid = leak.event, leak.line, os.getpid()
    place = f"{_short(line.file)}{'' if line.native else f':{line.line}'} in {line.function}"
    text = f"{program} (pid {pid}) is leaking {_rate(event.bytes_per_second)} at {place}"
    if event.labels:
        text += f" during {', '.join(_label(key, value) for key, value in event.labels.items())}"
    if limit_bytes is not None and event.seconds_to_limit is not None:
        whose = "the machine's" if limit_kind == "machine" else "its"
        limit = f"{whose} {_size(limit_bytes)} limit"
        left = event.seconds_to_limit
        text += f", and will reach {limit} in about {_duration(left)}" if left else f", and is at {limit}"
    if leak.is_repeat:
        text += f". The leak has doubled, to {_size(leak.bytes)}"
    command = f"report {_quoted(event.dump_path)}" if event.dump_path else f"snapshot {pid}"
    text += f". To see what keeps it, run: hprof {command}"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _label(key: str, value: str) -> str:
    return value if key in ("endpoint", "task") else f"{key}={value}"


def _short(file: str) -> str:
    """Without the folder of installed packages, or the current one."""
    try:
        return file.rpartition("-packages/")[2].removeprefix(os.getcwd().rstrip("/") + "/")
    except OSError:
        return file


def _quoted(path: str) -> str:
    is_plain = all(char.isalnum() or char in _SAFE_IN_A_SHELL for char in path)
    return path if is_plain else "'" + path.replace("'", "'\\''") + "'"


def _size(amount: float) -> str:
    unit, shift = next((each for each in (("GiB", 30), ("MiB", 20)) if amount >= 1 << each[1]), ("KiB", 10))
    amount /= 1 << shift
    return f"{amount:.{int(amount < 9.95)}f}".removesuffix(".0") + f" {unit}"


def _rate(bytes_per_second: float) -> str:
    per_minute = bytes_per_second * 60
    return f"{_size(per_minute)}/min" if per_minute >= 100 << 10 else f"{_size(per_minute * 60)}/h"


def _duration(seconds: float) -> str:
    unit = next((name for name, length in _UNITS.items() if seconds >= 1.5 * length), "second")
    count = max(round(seconds / _UNITS[unit]), 1)
    return f"{count:,} {unit}{'s' * (count != 1)}"

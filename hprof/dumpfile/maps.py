"""Checks the map records, so that no reader of them has to doubt a value's type."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

_Check: TypeAlias = Callable[[Any], bool]

_MAX_NESTING = 64


def _count(value: object) -> bool:
    return type(value) is int and 0 <= value < 1 << 63


def _amount(value: object) -> bool:
    return _count(value) or (type(value) is float and 0 <= value < 1 << 63)


def _text(value: object) -> bool:
    return isinstance(value, str)


def _flag(value: object) -> bool:
    return isinstance(value, int) and value in (0, 1)


def _optional(check: _Check) -> _Check:
    return lambda value: value is None or check(value)


def _list_of(check: _Check) -> _Check:
    return lambda value: isinstance(value, list) and all(map(check, value))


def _map_of(check: _Check) -> _Check:
    return lambda value: isinstance(value, dict) and all(map(check, value.values()))


def _map_with(**checks: _Check) -> _Check:
    return lambda value: (
        isinstance(value, dict) and all(check(value[key]) for key, check in checks.items() if key in value)
    )


def _row_of(*checks: _Check) -> _Check:
    return lambda value: (
        isinstance(value, list)
        and len(value) >= len(checks)
        and all(check(item) for check, item in zip(checks, value, strict=False))
    )


def _plain(value: object, depth: int = 0) -> bool:
    """Whether JSON can hold the value."""
    if depth > _MAX_NESTING:
        return False
    if isinstance(value, dict):
        return all(_text(key) and _plain(item, depth + 1) for key, item in value.items())
    if isinstance(value, list):
        return all(_plain(item, depth + 1) for item in value)
    return (
        value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))
    )


# For each kind, the check of each key; "*" stands for every other key.
_KEYS: dict[str, dict[str, _Check]] = {
    "process": {
        **dict.fromkeys(("pid", "parent_pid", "start_ns", "time_ns", "rss_bytes", "used_bytes"), _count),
        **dict.fromkeys(("exit_status", "workers"), _count),
        **dict.fromkeys(("run", "program", "python", "hprof", "reason", "worker", "uncaught"), _text),
        "oom_kills": _optional(_row_of(_text, _count, _count)),
        "limit_bytes": _optional(_count),
        "limit_kind": _optional(_text),
        "consistent": _flag,
        "library_paths": _list_of(_text),
        "my_code": _list_of(_text),
        "application": _map_with(
            launcher=_flag,
            targets=_map_of(_list_of(_text)),
            unrequired=_list_of(_list_of(_text)),
            **dict.fromkeys(("entry", "told"), _list_of(_text)),
        ),
        "labels": _map_of(_text),
    },
    "options": {},
    "leak": {
        **dict.fromkeys(("function", "file"), _text),
        **dict.fromkeys(("line", "since_ns", "bytes"), _count),
        "bytes_per_second": _amount,
        "seconds_to_limit": _optional(_amount),
    },
    "failed_request": {"bytes": _count, "stack": _count, "heap": _text},
    "sampling": {
        **dict.fromkeys(("interval", "stack_depth", "stack_interval_ns"), _count),
        **dict.fromkeys(("native", "tracking"), _flag),
    },
    "peak": dict.fromkeys(("time_ns", "rss_bytes", "rss_time_ns"), _count),
    "counters": {"*": _count},
    "spaces": {},
    "heaps": {"*": _text},
    "neighbours": {
        **dict.fromkeys(("time_ns", "used_bytes", "own_bytes", "others_bytes"), _count),
        "largest": _list_of(_row_of(_count, _text, _count)),
    },
    "sharing": dict.fromkeys(
        ("file_bytes", "inherited_bytes", "shared_bytes", "copied_bytes", "page_bytes", "stride"), _count
    ),
    "end": {
        **dict.fromkeys(("objects", "edges", "signal", "exit_status", "sender"), _count),
        "oom_kill": _flag,
    },
}


def is_map_kind(kind: str) -> bool:
    return kind in _KEYS


def check_map(kind: str, fields: dict[str, Any]) -> None:
    """Raise ValueError if a key of a documented map record has a value of the wrong type."""
    checks = _KEYS.get(kind)
    if checks is None:
        return
    for key, value in fields.items():
        check = checks.get(key) or checks.get("*")
        if not (_text(key) and _plain(value) and (check is None or check(value))):
            raise ValueError(f"{key[:40]!r} has a value that it can't have")

"""Reads values as people type them. Each reader raises ValueError with what it expected."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}
# Memory is counted in powers of two however the unit is spelt, as Docker and ulimit do.
_BYTES = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + ending: 1024**power for power, prefix in enumerate("kmgt", 1) for ending in ("", "b", "i", "ib")
}
_SECONDS = {
    unit: seconds
    for seconds, units in {
        1e-6: ("us", "µs", "μs", "microsecond", "microseconds"),
        1e-3: ("ms", "msec", "millisecond", "milliseconds"),
        1: ("", "s", "sec", "secs", "second", "seconds"),
        60: ("m", "min", "mins", "minute", "minutes"),
        3600: ("h", "hr", "hrs", "hour", "hours"),
        86400: ("d", "day", "days"),
    }.items()
    for unit in units
}
_LARGEST = 2**62  # what the native core can take


def suggestion(wrong: str, right: Iterable[str]) -> str:
    """A hint at the nearest right spelling, ready to end a message, or nothing."""
    from difflib import get_close_matches

    nearest = get_close_matches(wrong.lower(), list(right), n=1)
    return f"; did you mean {nearest[0]}?" if nearest else ""


def _number(text: str, expected: str) -> float:
    if "," in text:
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise ValueError(
                f"{text.replace(',', '')} or {text.replace(',', '.')}, as the comma can mean either"
            )
        text = text.replace(
            ",", "" if re.fullmatch(r"\d{1,3}(,\d{3})+(\.\d*)?", text) and text[0] != "0" else "."
        )
    try:
        number = float(text)
    except ValueError:
        raise ValueError(expected) from None
    if not abs(number) < _LARGEST:  # also NaN
        raise ValueError(expected)
    return number


def _squeezed(value: object) -> str:
    return "".join(str(value).split()).lower()


def _quantity(text: str, units: dict[str, Any], expected: str) -> float:
    digits = text.rstrip("abcdefghijklmnopqrstuvwxyzµμ")
    unit = text[len(digits) :]
    if unit not in units:
        raise ValueError(expected)
    amount: float = _number(digits, expected) * units[unit]
    if not 0 <= amount < _LARGEST:
        raise ValueError(expected)
    return amount


def _bool(value: object) -> bool:
    if _squeezed(value) not in _BOOLEANS:
        raise ValueError("true or false")
    return _BOOLEANS[_squeezed(value)]


def _float(value: object) -> float:
    return _number(_squeezed(value), "a number")


def _int(value: object) -> int:
    number = _number(_squeezed(value), "a whole number")
    if not number.is_integer():
        raise ValueError("a whole number")
    return value if isinstance(value, int) else int(number)


def _size(value: object) -> int:
    return round(_quantity(_squeezed(value), _BYTES, 'a size such as "512KiB" or "2GiB"'))


def _duration(value: object) -> float:
    text, expected = _squeezed(value), 'a duration such as "50ms" or "5min"'
    parts = re.split(r"(?<=[dhmnrs])(?=\d)", text)  # "1h30m"
    if len(parts) > 1 and parts[-1][-1].isdigit():
        raise ValueError(expected)
    return sum(_quantity(part, _SECONDS, expected) for part in parts)


def _fraction(value: object) -> float:
    text, expected = _squeezed(value), 'a share such as "90%" or 0.9'
    number = _number(text.removesuffix("%"), expected)
    # A bare 90 can only be a percentage, while a bare 1.5 is more likely a mistake.
    share = number / 100 if text.endswith("%") or number >= 2 else number
    if not 0 <= share <= 1:
        raise ValueError(expected)
    return share


def _text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float) or "\0" in str(value):
        raise ValueError("text")
    return str(value)


def _list(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        items = (item.strip().strip("\"'") for item in value.strip().strip("[]").split(","))
        return tuple(filter(None, items))
    if not isinstance(value, list | tuple | set) or not all(isinstance(item, str) for item in value):
        raise ValueError('a list such as ["a", "b"]')
    return tuple(value)


def _choice(value: object) -> str:
    raise ValueError("")  # a right choice is one of the option's words


READERS: dict[str, Callable[[object], Any]] = {
    "bool": _bool,
    "int": _int,
    "float": _float,
    "size": _size,
    "duration": _duration,
    "fraction": _fraction,
    "text": _text,
    "list": _list,
    "choice": _choice,
}

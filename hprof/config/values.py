"""Reads values as people type them. Each reader raises ValueError with what it expected."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from hprof.config.option import Option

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


def parse(option: Option, value: object) -> Any:
    """The option's typed value for what a file, a variable or a caller gave."""
    word = _as_word(value, option.words)
    if word is not None:
        return word
    try:
        typed = _READERS[option.kind](value)
    except ValueError as error:
        raise ValueError(_expectation(str(error), option, value)) from None
    if option.minimum is not None and typed < _READERS[option.kind](option.minimum):
        raise ValueError(f"must be at least {option.minimum}")
    if option.maximum is not None and typed > _READERS[option.kind](option.maximum):
        raise ValueError(f"must be at most {option.maximum}")
    return typed


def suggestion(wrong: str, right: Iterable[str]) -> str:
    """A hint at the nearest right spelling, ready to end a message, or nothing."""
    from difflib import get_close_matches

    nearest = get_close_matches(wrong.lower(), list(right), n=1)
    return f"; did you mean {nearest[0]}?" if nearest else ""


def _as_word(value: object, words: tuple[str, ...]) -> str | None:
    text = "off" if value is False else str(value).strip().lower()
    return next((word for word in words if word.lower() == text), None)


def _expectation(expected: str, option: Option, value: object) -> str:
    choices = " or ".join(filter(None, [expected, *(f'"{word}"' for word in option.words)]))
    spellings = ("true", "false") if option.kind == "bool" else option.words
    return f"expected {choices}{suggestion(str(value), spellings)}"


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


_READERS: dict[str, Callable[[object], Any]] = {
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


def check_declaration(option: object) -> None:
    """Raise ValueError unless `option` is an Option that could be set."""
    if not isinstance(option, Option):
        raise ValueError(f"expected an hprof.Option, not {type(option).__name__}")
    if not all(part.isidentifier() and part == part.lower() for part in option.key.split(".")):
        raise ValueError(f'option {option.key!r} is not named like "section.some_name"')
    if option.kind not in _READERS:
        hint = suggestion(str(option.kind), _READERS)
        raise ValueError(f"option {option.key} has the unknown kind {option.kind!r}{hint}")
    try:
        default_of(option)
    except ValueError as error:
        raise ValueError(f"option {option.key} has a wrong default: {error}") from None


def default_of(option: Option) -> Any:
    """None is a default of any kind, and means that the option is not set."""
    return None if option.default is None else parse(option, option.default)

"""What follows from a mistake in the config.

Someone who typed a command or called a function gets an error. A service that hprof starts in has nobody to
read one, and still needs its out-of-memory dump. There the mistake costs only its own setting.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from hprof.errors import ConfigError
from hprof.notice import warn

_TOLD_VARIABLE = "_HPROF_TOLD"

_told: set[str] = set()  # checksums, since a message may quote a secret value
_forgiven: set[str] = set()
_is_forgiving = False
_is_service = False


@contextmanager
def forgiving() -> Iterator[None]:
    """The mistakes that are found in this block stay forgiven, so that they hold up no later change."""
    global _is_forgiving, _is_service
    _is_forgiving = _is_service = True
    try:
        yield
    finally:
        _is_forgiving = False


def is_service() -> bool:
    return _is_service


def report(mistake: str, outcome: str = "ignoring it") -> None:
    """Raise ConfigError, unless the mistake is forgiven and the caller is to go on without that setting."""
    without_hint = mistake.partition(";")[0]  # the hint depends on which plugins there are
    if _is_forgiving:
        _forgiven.add(without_hint)
        tell_once(mistake, f" ({outcome})")
    elif without_hint not in _forgiven:
        raise ConfigError(mistake) from None


def tell_once(message: str, ending: str = "") -> None:
    """Warn, unless this process or one of its ancestors has."""
    checksum = f"{zlib.crc32(message.encode(errors='replace')):08x}"
    if checksum not in _all_told():
        _told.add(checksum)
        warn(message + ending)


def to_environment() -> dict[str, str]:
    return {_TOLD_VARIABLE: " ".join(sorted(_all_told()))} if _told else {}


def _all_told() -> set[str]:
    return _told.union(os.environ.get(_TOLD_VARIABLE, "").split())

"""Reads the markers' arguments."""

from collections.abc import Callable
from typing import NamedTuple

import pytest

import hprof


def hprof_peak(limit: object) -> object:
    return limit


def hprof_no_leaks(allow: object = "16KiB") -> object:
    return allow


class Limits(NamedTuple):
    """In bytes; None where the test has no such marker."""

    peak: int | None
    leak: int | None

    @classmethod
    def of(cls, item: pytest.Item) -> "Limits":
        return cls(_size(item, hprof_peak), _size(item, hprof_no_leaks))

    @property
    def interval(self) -> int:
        """Sampling this often gives a standard error of 1% at the peak's limit, and 10% at the leak's."""
        wanted = [
            limit // samples for limit, samples in zip(self, (10_000, 100), strict=True) if limit is not None
        ]
        return min(max(min(wanted), 32), 512 * 1024)


def _size(item: pytest.Item, signature: Callable[..., object]) -> int | None:
    marker = item.get_closest_marker(signature.__name__)
    if marker is None:
        return None
    try:
        value = signature(*marker.args, **marker.kwargs)
        return int(hprof.Option(marker.name, "size", None).parse(value))
    except (TypeError, hprof.ConfigError) as error:
        message = str(error)
    pytest.fail(message, pytrace=False)

"""The checks of `hprof doctor`."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """With "fail" there would be no dump; with "warn" there would be less than there could be."""

    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    advice: str | None = None

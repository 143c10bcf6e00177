"""The lines that say who holds the memory, and which line allocated it."""

import linecache
import os
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import hprof
from hprof_pytest._stacks import Stack, line_of

_MOST = 5


class Finding(NamedTuple):
    """`holder` is empty for memory that came and went between two looks."""

    bytes: int
    holder: str
    stack: Stack


def total(findings: Iterable[Finding]) -> int:
    return sum(finding.bytes for finding in findings)


def lines(findings: Iterable[Finding], whole: int, least: float, most: int = _MOST) -> list[str]:
    """The largest holder, and the others that have at least so much. A blank line comes before each.

    The stacks of one line may peak at different times, so their sum is cut to the `whole`.
    """
    amounts: Counter[tuple[str, hprof.Frame | None]] = Counter()
    for finding in findings:
        amounts[finding.holder, line_of(finding.stack)] += finding.bytes
    found: list[str] = []
    for (holder, frame), amount in amounts.most_common(most):
        if found and amount < least:
            break
        amount = min(amount, whole)
        if holder:
            found += ["", f"  {size(amount)}", f"    kept by    {holder}", _allocated(frame)]
        else:
            found += ["", f"  {size(amount)}, freed before its owner was seen", _allocated(frame)]
    return [printable(line) for line in found]


def _allocated(frame: hprof.Frame | None) -> str:
    if frame is None:
        return "    allocated  outside Python code"
    file = min(frame.file, os.path.relpath(frame.file), key=len)
    source = linecache.getline(frame.file, frame.line).strip()
    return f"    allocated  {file}:{frame.line} in {frame.function}    {source}"


def printable(line: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)


def size(amount: float) -> str:
    unit = "B"
    for larger in ("KiB", "MiB", "GiB"):
        if amount >= 1024:
            amount, unit = amount / 1024, larger
    return f"{amount:.4g} {unit}"

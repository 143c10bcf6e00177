"""The lines of a failure: who holds the memory, and which line allocated it."""

import linecache
import os
import re
import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import hprof

_MOST = 5
_STANDARD = sysconfig.get_path("stdlib") + os.sep
_INSTALLED = re.compile(r"/(site|dist)-packages/")
_RUNNER = re.compile(r"/(_pytest|pluggy|xdist|execnet|hprof_pytest)/")
_NO_ROOT = {
    "garbage": "a reference cycle that has not been collected",
    "unrooted": "C code, which may have leaked a reference",
}


@lru_cache(maxsize=1024)
def is_the_tests(stack: tuple[hprof.Frame, ...]) -> bool:
    """False for what an import keeps, and for pytest's own records of output and warnings."""
    files = [frame.file for frame in stack if not frame.native]
    if any(file.startswith("<frozen importlib") for file in files):
        return False
    if files and files[0].startswith(_STANDARD) and files[0].endswith("warnings.py"):
        return False
    return not _RUNNER.search(next((file for file in files if not _is_standard(file)), ""))


def _is_standard(file: str) -> bool:
    return file.startswith(("<", _STANDARD)) and not _INSTALLED.search(file)


def total(samples: Iterable[hprof.Sample]) -> float:
    return sum(sample.size * sample.weight for sample in samples)


def leaked_bytes(dump: hprof.Dump, allowed: int) -> float:
    """Under a tracer, such as coverage's, the interpreter keeps a block for each function that has run.

    So Python's blocks that no object owns count only where one stack has more of them than is allowed.
    """
    owned, loose = _by_ownership(dump)
    counted = (site for site in loose.values() if site[0].kind == "native" or total(site) > allowed)
    return total(owned) + sum(map(total, counted))


def _by_ownership(dump: hprof.Dump) -> tuple[list[hprof.Sample], dict[object, list[hprof.Sample]]]:
    """The test's samples that an object owns; and the others, by site."""
    blocks = set(dump.table("owners")["block"].tolist())
    owned: list[hprof.Sample] = []
    loose: dict[object, list[hprof.Sample]] = defaultdict(list)
    for sample in dump.samples():
        if is_the_tests(sample.stack):
            (owned if sample.address in blocks else loose[sample.stack, sample.kind]).append(sample)
    return owned, loose


def owners(dump: hprof.Dump, least: float) -> list[str]:
    """The largest owner, and the others that hold at least so much."""
    found: list[tuple[int, str, Sequence[hprof.Frame]]] = []
    for owner in dump.why():
        sites = [(_frames(site), site["live_bytes"]) for site in owner["sites"]]
        if sites := [(stack, amount) for stack, amount in sites if is_the_tests(stack)]:
            holder = " → ".join(filter(None, [_NO_ROOT.get(owner["kind"]), *owner["path"]]))
            found.append((sum(amount for _, amount in sites), holder, sites[0][0]))
    for site in _by_ownership(dump)[1].values():
        found.append((round(total(site)), "native code: no Python object owns it", site[0].stack))
    found.sort(key=lambda finding: -finding[0])
    return [
        _printable(line)
        for amount, holder, stack in found[:_MOST]
        if amount >= min(least, found[0][0])
        for line in ("", f"  {size(amount)}", f"    kept by    {holder}", _allocated(stack))
    ]


def _frames(site: Mapping[str, Any]) -> tuple[hprof.Frame, ...]:
    return tuple(hprof.Frame(*(frame[field] for field in hprof.Frame._fields)) for frame in site["stack"])


def peaks(sites: Sequence[hprof.Site], least: float) -> list[str]:
    """For memory that came and went between two looks."""
    largest = sorted(sites, key=lambda site: -site.peak_bytes)[:_MOST]
    return [
        _printable(line)
        for site in largest
        if site.peak_bytes >= least
        for line in (
            "",
            f"  {size(site.peak_bytes)}, freed before its owner was seen",
            _allocated(site.stack),
        )
    ]


def _allocated(stack: Sequence[hprof.Frame]) -> str:
    python = [frame for frame in stack if not frame.native]
    own = (frame for frame in python if not _is_standard(frame.file) and not _INSTALLED.search(frame.file))
    frame = next(own, None) or next(iter(python or stack), None)
    if frame is None:
        return "    allocated  outside Python code"
    file = min(frame.file, os.path.relpath(frame.file), key=len)
    source = linecache.getline(frame.file, frame.line).strip()
    return f"    allocated  {file}:{frame.line} in {frame.function}    {source}"


def _printable(line: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)


def size(amount: float) -> str:
    unit = "B"
    for larger in ("KiB", "MiB", "GiB"):
        if amount >= 1024:
            amount, unit = amount / 1024, larger
    return f"{amount:.4g} {unit}"

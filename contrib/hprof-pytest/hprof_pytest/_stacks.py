"""Whose code a call stack is."""

import os
import re
import sysconfig
from collections.abc import Iterable
from functools import cache

import hprof

Stack = tuple[hprof.Frame, ...]

RUNNERS = "_pytest|pluggy|xdist|execnet|hprof_pytest"
_RUNNER = re.compile(f"/({RUNNERS})/")
_STANDARD = sysconfig.get_path("stdlib") + os.sep
_INSTALLED = re.compile(r"/(site|dist)-packages/")
# A header, an index for each slot, and a key and a value for two slots in three.
_TABLE_SIZES = {32 + (2 if bits < 16 else 4) * (1 << bits) + (2 << bits) // 3 * 16 for bits in range(12, 30)}
_RUNS_ONCE = re.compile(r"(pthread|call|run)_once")


def amount(samples: Iterable[hprof.Sample]) -> int:
    """The bytes that the samples stand for."""
    return round(sum(sample.size * sample.weight for sample in samples))


@cache
def is_standard(file: str) -> bool:
    return file.startswith(("<frozen ", _STANDARD)) and not _INSTALLED.search(file)


@cache
def is_own(file: str) -> bool:
    return not (file.startswith("<") or is_standard(file) or _INSTALLED.search(file) or is_runner(file))


@cache
def is_runner(file: str) -> bool:
    return bool(_RUNNER.search(file))


def is_the_tests(stack: Stack) -> bool:
    """False for what an import keeps, for pytest's own records, and for two tables that C code keeps.

    Those are of the warnings that were shown, and of the classes that `isinstance` was asked about.
    """
    files = [frame.file for frame in stack if not frame.native]
    if files and is_standard(files[0]) and files[0].endswith(("warnings.py", "<frozen abc>")):
        return False
    if is_runner(next((file for file in files if not is_standard(file) and file[:1] != "<"), "")):
        return False
    return not any(file.startswith("<frozen importlib") for file in files)


def tests_part(stack: Stack) -> list[hprof.Frame]:
    """The Python frames, innermost first, without the outer ones that only run the test."""
    frames = [frame for frame in stack if not frame.native]
    return frames[: next((depth for depth, frame in enumerate(frames) if is_runner(frame.file)), None)]


def line_of(stack: Stack) -> hprof.Frame | None:
    """The frame to show: the innermost one of the user's."""
    python = [frame for frame in stack if not frame.native]
    return next((frame for frame in python if is_own(frame.file)), next(iter(python or stack), None))


def may_be_table_of_names(sample: hprof.Sample) -> bool:
    """Whether it has the very size of a large dict with strings as keys.

    The interned strings are in one. It is allocated anew, at megabytes, by whichever test happens to fill it.
    """
    return sample.kind == "object" and sample.size in _TABLE_SIZES


def may_be_set_up(stack: Stack) -> bool:
    """Whether C code allocated it in a run-once function, or for the standard library.

    CPython's own modules free what they allocate, so if no object owns such a block, a library keeps it
    for itself. What is called through ctypes has no such record.
    """
    depth = next((depth for depth, frame in enumerate(stack) if not frame.native), len(stack))
    if any(_RUNS_ONCE.search(frame.function) for frame in stack[:depth]):
        return True
    if not depth or any("ctypes" in frame.file or _INSTALLED.search(frame.file) for frame in stack[:depth]):
        return False
    return any(is_standard(frame.file) for frame in stack[depth - 1 : depth + 1])

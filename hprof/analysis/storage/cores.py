"""Runs work on all cores. It gains only if it is mostly in kernels or in NumPy, which release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MOST_CORES = 8  # beyond this, the threads wait for memory and for the GIL


def count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable, _MOST_CORES)


def start(work: Callable[[], object]) -> threading.Thread | None:
    """None if no thread can be had, as under a tight limit on the address space."""
    thread = threading.Thread(target=work, name="hprof-analysis")
    try:
        thread.start()
    except (RuntimeError, MemoryError):
        return None
    return thread


def each(work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int) -> list[_Result]:
    """The result for each item, from at most so many threads, this one among them. Errors are raised here."""
    waiting = deque(enumerate(items))
    results: dict[int, _Result] = {}
    errors: list[BaseException] = []

    def take_turns() -> None:
        try:
            while not errors:
                try:
                    number, item = waiting.popleft()
                except IndexError:
                    return
                results[number] = work(item)
        except BaseException as error:
            errors.append(error)

    helpers = [start(take_turns) for _ in range(min(threads, len(waiting)) - 1)]
    take_turns()
    for helper in filter(None, helpers):
        helper.join()
    if errors:
        raise errors[0]
    return [results[number] for number in range(len(results))]

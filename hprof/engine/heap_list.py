"""The embedders' heaps of this process. They outlive profilers, and a name keeps its number for good."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from hprof.native import _core
from hprof.notice import warn_once

if TYPE_CHECKING:
    from hprof.engine.foreign import ForeignGraph
    from hprof.engine.heap import Heap

names = {0: "python"}
# Weak references, by number: hprof must not be what keeps an embedder alive.
open_heaps: dict[int, Callable[[], Heap | None]] = {}


def record() -> dict[str, str]:
    return {str(number): name for number, name in dict(names).items()}


def graph() -> ForeignGraph | None:
    """What the open heaps hold now. An embedder's fault costs the rest of its own objects, not the dump."""
    if not open_heaps:
        return None
    from hprof.engine.foreign import ForeignGraph

    found = ForeignGraph()
    for number, reference in dict(open_heaps).items():
        if (heap := reference()) and heap._graph:
            try:
                found.add_heap(number, heap.name, *heap._graph())
            except Exception as error:
                _core.count("heaps.graphs_failed")
                warn_once(f"a dump lacks objects of heap {heap.name}: {type(error).__name__}: {error}")
    return found

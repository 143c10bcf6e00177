"""`hprof.Heap`: how an embedder tells hprof of a heap of its own."""

from __future__ import annotations

import _thread
import operator
import weakref
from collections.abc import Callable
from functools import partial
from typing import NoReturn, Self

from hprof.dumpfile.heap_keys import ADDRESS_LIMIT, MOST_HEAPS
from hprof.engine import context
from hprof.engine.embedding.out_of_memory import HeapOOM
from hprof.engine.own_code import own_code
from hprof.engine.process import heaps
from hprof.errors import Error
from hprof.native import _core

_LONGEST_NAME = 60
_CODE_CHANGES = ("created", "deleted", "moved")  # as in core/code/events.c
_opening = _thread.RLock()


class Heap:
    """An arena, a device's pool or a VM's heap, with addresses of its own from 0 to below 2**50.

    It can be made and used whether or not a profiler runs. `graph()` is called for each snapshot that
    Python takes, perhaps on hprof's thread, and returns `(roots, objects)`. `roots` maps names to targets.
    Each object is `(address, type name, size, edges)`, where `edges` maps names to targets or lists them.
    A target is an address, a Python object, or None for nothing.
    """

    # These four are the core's own functions: a frame of hprof's would be in every stack.
    allocate: Callable[[int, int], None]
    """`allocate(address, size)`: a block was allocated, in place of any that was there."""
    move: Callable[[int, int], None]
    """`move(old_address, address)`: a block moved. It keeps its id and its stack."""
    free: Callable[[int], None]
    """`free(address)`: a block was freed."""
    free_range: Callable[[int, int], None]
    """`free_range(start, end)`: every block that starts in this range was freed."""

    def __init__(self, name: str, graph: Callable[[], heaps.Graph] | None = None) -> None:
        if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= _LONGEST_NAME):
            raise Error(f"a heap's name is text of up to {_LONGEST_NAME} characters, not {name!r:.80}")
        if not (graph is None or callable(graph)):
            raise Error(f"a heap's graph is a function that returns (roots, objects), not {graph!r:.80}")
        self.name, self._graph = name, graph
        with own_code, _opening:
            self._number = number = _number_for(name)
            heaps.open_heaps[number] = partial(_graph_of, weakref.ref(self))
            self._release = weakref.finalize(self, _release, number)
            self._release.atexit = False  # the dump at exit comes later
            self.allocate = partial(_core.heap_allocate, number)
            self.move = partial(_core.heap_move, number)
            self.free = partial(_core.heap_free, number)
            self.free_range = partial(_core.heap_free_range, number)
            self._collections: list[tuple[int, int]] = []
            self._oom = HeapOOM(number, name)
        if running := context.current:
            running.settings_changed()  # so that a dump where no Python can run has the name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def collection_began(self, generation: int = 0) -> None:
        self._require_open()
        self._collections.append((generation, _core.heap_collection_began(self._number, generation)))

    def collection_ended(self, collected: int = 0) -> None:
        """`collected` is the number of objects that were freed."""
        if not self._collections:
            raise Error(f"no collection of heap {self.name} has begun")
        generation, began = self._collections.pop()
        _core.heap_collection_ended(self._number, generation, collected, began)

    def out_of_memory(self, request_bytes: int, used_bytes: int, limit_bytes: int | None = None) -> None:
        """A request did not fit. While the oom plugin is on, this dumps and calls `hprof_oom`."""
        self._require_open()
        sizes = [operator.index(size) for size in (request_bytes, used_bytes, limit_bytes or 0)]
        if not all(0 <= size < 2**63 for size in sizes):
            raise ValueError(f"Heap.out_of_memory takes sizes from 0 to below 2**63, not {sizes}")
        if running := context.current:
            own_stack = _core.take_stack()
            self._oom.report(running, own_stack and _core.read_frame(own_stack)[0], *sizes)

    def code(
        self,
        kind: str,
        name: str,
        address: int,
        size: int,
        *,
        file: str = "",
        line: int = 0,
        old_address: int = 0,
    ) -> None:
        """The embedder's own code was "created", "deleted" or "moved". This is for `hprof_code`."""
        self._require_open()
        if kind not in _CODE_CHANGES:
            raise ValueError(f"Heap.code takes one of {', '.join(_CODE_CHANGES)}, not {kind!r}")
        _core.add_code_event(_CODE_CHANGES.index(kind), name, file, line, address, size, old_address)

    def close(self) -> None:
        """Free every block, and give up the name. A heap that is no longer referred to closes itself."""
        self._release()
        self.allocate = self.move = self.free = self.free_range = partial(_refuse, self.name)

    def _require_open(self) -> None:
        if not self._release.alive:
            _refuse(self.name)


def _graph_of(reference: Callable[[], Heap | None]) -> heaps.Graph:
    heap = reference()
    return heap._graph() if heap and heap._graph else ({}, ())


def _number_for(name: str) -> int:
    number = next((number for number, known in heaps.names.items() if known == name), len(heaps.names))
    if number == 0 or number in heaps.open_heaps:
        raise Error(f"there is already a heap named {name}")
    if number > MOST_HEAPS:
        raise Error(f"a process can have {MOST_HEAPS} names of heaps: use those of closed heaps again")
    heaps.names[number] = name
    return number


def _release(number: int) -> None:
    _core.heap_free_range(number, 0, ADDRESS_LIMIT - 1)
    _core.heap_free(number, ADDRESS_LIMIT - 1)
    del heaps.open_heaps[number]


def _refuse(name: str, *arguments: object) -> NoReturn:
    raise Error(f"heap {name} is closed")

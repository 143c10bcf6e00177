"""Packs the objects of embedders' heaps for the core, which writes them into a dump's graph."""

from __future__ import annotations

import operator
from array import array
from collections.abc import Mapping
from typing import Any

from hprof.dumpfile.heap_keys import ADDRESS_LIMIT, key_of
from hprof.dumpfile.schema import EdgeKind
from hprof.engine.process import heaps
from hprof.engine.process.heaps import Edges, Objects
from hprof.native import _core
from hprof.notice import warn_once

Packed = tuple[bytes, bytes, bytes, bytes]


class EmbeddedGraph:
    """The rows are those of core/walk/embedder_graph.h. An object is added whole or not at all."""

    def __init__(self) -> None:
        self._texts = bytearray(1)
        self._offsets = {"": 0}
        self._objects, self._edges, self._roots = array("Q"), array("Q"), array("Q")
        self._kept: list[object] = []  # the Python objects that edges lead to, alive until the fork

    def add_heap(self, heap: int, name: str, roots: Mapping[str, Any], objects: Objects) -> None:
        self._roots += self._edge_rows(heap, {f"{name} {root}": target for root, target in roots.items()})
        for address, type_name, size, edges in objects:
            rows = self._edge_rows(heap, edges)
            names = self._text(type_name), self._text(name)
            row = array("Q", (key_of(heap, _checked(address)), *names, _checked(size), 0, len(rows) // 4))
            self._edges += rows
            self._objects += row

    def pack(self) -> Packed:
        return bytes(self._texts), self._objects.tobytes(), self._edges.tobytes(), self._roots.tobytes()

    def _edge_rows(self, heap: int, edges: Edges) -> array[int]:
        if isinstance(edges, Mapping):
            kind, named = EdgeKind.ATTRIBUTE, [(self._text(name), target) for name, target in edges.items()]
        else:
            kind, named = EdgeKind.ITEM, list(enumerate(edges))
        rows = array("Q")
        for name, target in named:
            if isinstance(target, int) or _is_scalar_number(target):
                rows.extend((key_of(heap, _checked(target)), kind, name, False))
            elif target is not None:
                self._kept.append(target)
                rows.extend((id(target), kind, name, True))
        return rows

    def _text(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"the name of a type or an edge must be text, not {type(text).__name__}")
        if text not in self._offsets:
            self._offsets[text] = len(self._texts)
            self._texts += text.encode(errors="replace") + b"\0"
        return self._offsets[text]


def of_open_heaps() -> EmbeddedGraph:
    """What they hold now. An embedder's fault costs the rest of its own objects, not the dump."""
    found = EmbeddedGraph()
    for number, graph in dict(heaps.open_heaps).items():
        name = heaps.names[number]
        try:
            found.add_heap(number, name, *graph())
        except Exception as error:
            _core.count("heaps.graphs_failed")
            warn_once(f"a dump lacks objects of heap {name}: {type(error).__name__}: {error}")
    return found


def _is_scalar_number(value: object) -> bool:
    """Such as NumPy's integers; its arrays have `__index__` too."""
    return hasattr(type(value), "__index__") and not hasattr(type(value), "__len__")


def _checked(value: Any) -> int:
    if not 0 <= (number := operator.index(value)) < ADDRESS_LIMIT:
        raise ValueError(f"an address or size must be from 0 to below 2**50, not {number}")
    return number

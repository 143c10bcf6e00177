"""Packs the objects of an embedder's heap for the core, which writes them into a dump's graph."""

from __future__ import annotations

from array import array
from collections.abc import Iterable

from hprof.dumpfile.schema import EdgeKind
from hprof.errors import Error

Packed = tuple[bytes, bytes, bytes, bytes]


class ForeignGraph:
    """Each of `Snapshots.foreign_heaps` fills this in, just before a snapshot that Python asks for.

    An object is known by its address: a multiple of 8 that no other object, Python's included, has.
    The target of an edge or root is such an address, or a Python object wrapped by `python_object`.
    """

    def __init__(self) -> None:
        self._texts = bytearray(1)
        self._offsets = {"": 0}
        self._objects, self._edges, self._roots = array("Q"), array("Q"), array("Q")
        self._kept: list[object] = []

    def python_object(self, target: object) -> int:
        """Stands for a Python object, which is kept alive until the fork."""
        self._kept.append(target)
        return id(target) | 1

    def add_object(
        self,
        heap: str,
        address: int,
        type_name: str,
        size: int,
        edges: Iterable[tuple[str | int | None, int]] = (),
        name: str = "",
    ) -> None:
        """An edge is (an attribute's name, an item's index or None; its target). Names are never withheld."""
        if not (0 < address < 2**63 and address % 8 == 0 and 0 <= size < 2**48):
            raise Error(
                f"an object needs an address that is a multiple of 8, and a size: not {address}, {size}"
            )
        rows = array("Q", [number for label, target in edges for number in self._edge(label, target)])
        row = array("Q", (address, self._text(type_name), self._text(heap), size, self._text(name)))
        self._edges += rows
        self._objects += row
        self._objects.append(len(rows) // 4)

    def add_root(self, name: str, target: int) -> None:
        self._roots += array("Q", self._edge(name, target))

    def pack(self) -> Packed:
        return bytes(self._texts), self._objects.tobytes(), self._edges.tobytes(), self._roots.tobytes()

    def _edge(self, label: str | int | None, target: int) -> tuple[int, int, int, int]:
        if isinstance(label, int):
            return target & ~7, EdgeKind.ITEM, label, target & 1
        kind = EdgeKind.ATTRIBUTE if label else EdgeKind.MEMBER
        return target & ~7, kind, self._text(label or ""), target & 1

    def _text(self, text: str) -> int:
        if text not in self._offsets:
            self._offsets[text] = len(self._texts)
            self._texts += text.encode(errors="replace") + b"\0"
        return self._offsets[text]

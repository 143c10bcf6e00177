"""A change must not break the program, or make it leak, when it is made as it is worded."""

import pytest

import hprof
from handmade import HandmadeHeap
from hprof.dumpfile.schema import EdgeKind
from running import python

PROGRAM = """
    import dataclasses, functools, weakref
    import hprof

    class Plain:
        def __init__(self):
            self.a = self.b = self.c = None

    class Cached(Plain):
        @functools.cached_property
        def total(self):
            return 1

    class Mixin:
        __slots__ = ()

    class Row(Mixin, Plain):
        a = 0

    class Slotted(Plain):
        __slots__ = ("d",)

    class Bunch:
        def __init__(self):
            self.__dict__.update(a=1)

    @dataclasses.dataclass
    class Watched:
        a: int = 0

    KEPT = [[kind() for _ in range(30_000)] for kind in (Plain, Cached, Row, Slotted, Watched)]
    BUNCHES = [Bunch() for _ in range(10_000)]
    ONE = weakref.proxy(KEPT[-1][77])
    STATES = {tuple(range(1000 + n, 1050 + n)) for n in range(1000)}
    hprof.snapshot("heap.hpdump")
"""


def test_what_else_must_change_is_said(tmp_path, monkeypatch):
    monkeypatch.setattr("hprof_advice.thresholds.LEAST_BYTES", 300_000)
    monkeypatch.setattr("hprof_advice.thresholds.LEAST_SHARE", 0)
    python(tmp_path, PROGRAM)
    texts = [each["text"] for each in hprof.load(tmp_path / "heap.hpdump").report()["advice"]]
    changes = {
        text.split()[2]: text.partition(". ")[2]
        for text in texts
        if " KEPT" in text or " BUNCHES" in text or " STATES" in text
    }
    assert "use its `.tobytes()`" in changes.pop("tuples")
    assert changes.pop("Slotted").startswith("Add `__slots__` to its base Plain.")
    assert changes == {
        "Plain": "Add `__slots__` to the class Plain.",
        "Row": "Add `__slots__` to the class Row, and to its base Plain. "
        "Set `a` only in `__init__`: a class attribute can't share a slot's name. "
        "Of several bases, all but one must have `__slots__ = ()`.",
        "Bunch": "Add `__slots__` to the class Bunch. "
        "Code that uses their `__dict__` or `vars()` must change too.",
        "Watched": "Add `__slots__` to the class Watched. "
        "For a dataclass, write `@dataclass(slots=True, weakref_slot=True)`. "
        "One of the classes must list `__weakref__`, since there are weak references to the objects.",
    }


@pytest.mark.parametrize("version", ["3.11.9", "3.12.4", "3.13.1"])
def test_many_values_are_not_interned_where_that_is_for_ever(tmp_path, version):
    heap = HandmadeHeap()
    heap.maps["process"]["python"] = version
    module = heap.root(heap.add("module", name="__main__"), "__main__")
    heap.edge(module, heap.add("str", size=32 << 20), EdgeKind.GLOBAL, "TEXT")
    heap.edge(module, heap.add("str", size=32 << 20), EdgeKind.GLOBAL, "COPY")
    heap.row("duplicates", node=2, bytes=32 << 20, value=1, twin=3, doubt=0)
    [piece] = hprof.load(heap.write(tmp_path / "heap.hpdump")).report()["advice"]
    assert ("sys.intern" in piece["text"]) == (version != "3.12.4")

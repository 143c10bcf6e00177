"""Sizes are what the allocator was asked for, which tracemalloc sees too."""

import array
import collections
import ctypes
import dataclasses
import datetime
import gc
import io
import mmap
import tracemalloc

import numpy as np
import pytest

from builds import FREE_THREADED
from dumps import look

COUNT = 2000
RECORD = np.dtype("i4,f8")


class Plain:
    def __init__(self, number):
        self.first, self.second, self.third = number + 1000, None, f"text {number}"


class WithDict(Plain):
    def __init__(self, number):
        super().__init__(number)
        vars(self)


@dataclasses.dataclass(slots=True)
class Slotted:
    first: object
    second: object = None


class Number(int):
    pass


class Text(str):
    pass


class Items(list):
    pass


Pair = collections.namedtuple("Pair", "left right")


def numbers(number):
    total = number + 1000
    yield total


def started(number):
    generator = numbers(number)
    next(generator)
    return generator


def closure(number):
    value = [number + 1000]
    return lambda: value


def written(stream, data):
    for _ in range(20):
        stream.write(data)
    return stream


def encoded(text):
    ctypes.pythonapi.PyUnicode_AsUTF8(ctypes.py_object(text))
    return text


MAKERS = {
    "int": lambda n: n + 1000,
    "large int": lambda n: int.from_bytes(b"\xff" * 300 + n.to_bytes(4)),
    "float": lambda n: n + 0.5,
    "ascii": lambda n: f"text {n}",
    "latin": lambda n: f"tëxt {n}",
    "wide": lambda n: f"t😀xt {n}",
    "str with its UTF-8": lambda n: encoded(f"t€xt {n}"),
    "bytes": lambda n: b"%d" % n * 30,
    "bytearray": lambda n: bytearray(500) + b"x",
    "tuple": lambda n: (n + 1000, None, None),
    "named tuple": lambda n: Pair(None, None),
    "list": lambda n: [None for _ in range(n % 50)],
    "dict of str": lambda n: dict.fromkeys("abcdefghijklmnop"[: n % 16]),
    "dict of int": lambda n: dict.fromkeys(range(n % 40)),
    "set": lambda n: set(range(n % 40)),
    "frozenset": lambda n: frozenset(range(1 + n % 40)),
    "deque": lambda n: collections.deque(range(n % 200)),
    "OrderedDict": lambda n: collections.OrderedDict.fromkeys(range(n % 20)),
    "defaultdict": lambda n: collections.defaultdict(list, dict.fromkeys(range(9))),
    "instance": Plain,
    "instance with a dict": WithDict,
    "slots": Slotted,
    "int subclass": lambda n: Number(2**70 + n),
    "str subclass": lambda n: Text(f"text {n}"),
    "list subclass": lambda n: Items([None] * 5),
    "generator": started,
    "closure": closure,
    "exception": lambda n: ValueError(f"text {n}"),
    "datetime": lambda n: datetime.datetime(2020, 1, 1, microsecond=n),
    "array": lambda n: array.array("d", range(n % 100)),
    "BytesIO": lambda n: written(io.BytesIO(), b"x" * 50),
    "StringIO": lambda n: io.StringIO("x" * 500),
    "StringIO written": lambda n: written(io.StringIO(), f"{n:50}" * 20),
    "memoryview": lambda n: memoryview(bytearray(300))[10:],
    "ctypes array": lambda n: ctypes.create_string_buffer(1000),
    "NumPy array": lambda n: np.ones((10, 100)),
    "NumPy view": lambda n: np.ones(1000, np.int32)[:4],
    "NumPy record": lambda n: np.zeros(500, RECORD)[7],
    "NumPy objects": lambda n: np.array([f"{n} {i}" * 50 for i in range(10)], object),
}


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    lists, allocated = {}, {}
    gc.collect()
    gc.freeze()  # so that the many collections below take no time
    tracemalloc.start()
    try:
        for name, make in MAKERS.items():
            made = lists[name] = [None] * COUNT
            for number in range(100):  # a class settles on the size of its instances
                make(number)
            gc.collect()  # empties the free lists
            before = tracemalloc.get_traced_memory()[0]
            for number in range(COUNT):
                made[number] = make(number)
            gc.collect()
            allocated[name] = tracemalloc.get_traced_memory()[0] - before
    finally:
        tracemalloc.stop()
        gc.unfreeze()
    del made
    seen = look(tmp_path_factory.mktemp("sizes"))
    found = {
        name: seen.column("retained", id(made)) - seen.column("size", id(made))
        for name, made in lists.items()
    }
    return found, allocated


@pytest.mark.parametrize("name", MAKERS)
def test_sizes_agree_with_tracemalloc(measured, name):
    found, allocated = measured
    kept_by_the_collector = 10_240 * FREE_THREADED  # its stack of objects to visit
    assert found[name] == pytest.approx(allocated[name], rel=0.02, abs=kept_by_the_collector)


def test_anonymous_mappings_count_and_mapped_files_do_not(tmp_path):
    (tmp_path / "file").write_bytes(bytes(1 << 20))
    with (
        open(tmp_path / "file", "r+b") as file,
        mmap.mmap(file.fileno(), 0) as mapped,
        mmap.mmap(-1, 1 << 20) as own,
    ):
        closed = mmap.mmap(-1, 1 << 20)
        closed.close()
        seen = look(tmp_path)
    assert 1 << 20 < seen.column("size", id(own)) < (1 << 20) + 200
    assert seen.column("size", id(mapped)) == seen.column("size", id(closed)) < 200

"""A large dump is read from its file, on several threads and with an index. Its answers are the same."""

import os
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hprof
from handmade import HandmadeHeap
from hprof.analysis.graph import ranges
from hprof.analysis.graph.decoding.addresses import Addresses
from hprof.analysis.graph.decoding.column import Column
from hprof.analysis.graph.decoding.links import AddedEdges, Links
from hprof.analysis.storage import cores, index, kept, room
from hprof.dumpfile import read
from hprof.dumpfile.table import Table
from hprof.native import _graph
from hprof.report.dump import account_of
from running import python

PROGRAM = """
    import ctypes, gc, hprof, weakref

    class Row:
        def __init__(self, number, table):
            self.text, self.table, self.parts = "x" * (300 + number % 7), table, [number] * 3

    hprof.start({"sampling.interval": "32KiB"})
    gc.disable()
    TABLE = {}
    TABLE.update((number, Row(number, TABLE)) for number in range(20_000))
    ALSO = list(TABLE.values())[::2]
    for number in range(300):
        lost = Row(number, None)
        lost.table = lost
    ctypes.pythonapi.Py_IncRef(ctypes.py_object([Row(number, None) for number in range(300)]))
    hprof.snapshot("heap.hpdump")
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    python(folder := tmp_path_factory.mktemp("large"), PROGRAM)
    return folder / "heap.hpdump"


@pytest.fixture(scope="module")
def expected(path):
    return answers(path)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Makes any dump count as large."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(read, "LARGE_FILE_BYTES", 0)
    monkeypatch.setattr(index, "LEAST_DUMP_BYTES", 0)
    monkeypatch.setattr(index, "LEAST_FREE_BYTES", 0)
    monkeypatch.setattr(ranges, "LEAST_ROWS_A_THREAD", 1000)
    monkeypatch.setattr(ranges, "_BATCH", 10_007)
    monkeypatch.setattr(cores, "count", lambda: 3)
    return tmp_path / "cache" / "hprof" / "index"


def answers(path):
    dump = hprof.load(path)
    report, graph, row = dict(dump.report()), dump.object_graph(), dump.find("Row")[0]
    columns = {name: value.tolist() for name, value in vars(graph).items() if isinstance(value, np.ndarray)}
    found = report, list(dump.why("Row")), list(dump.why(row.id)), row.path(), columns
    for thread in threading.enumerate():
        if thread.name == "hprof-analysis":
            thread.join()
    return found


def test_the_answers_are_the_same_and_the_second_come_from_the_index(path, expected, cache, monkeypatch):
    assert answers(path) == expected
    assert {each.stat().st_mode & 0o777 for each in cache.glob("*/*")} == {0o600}
    for kernel in ("addresses_add", "dominators", "group_paths"):
        monkeypatch.setattr(_graph, kernel, None)
    assert answers(path) == expected


@pytest.mark.parametrize("first", [0, 1])
def test_any_part_of_the_index_may_be_damaged(path, expected, cache, first):
    answers(path)
    for file in sorted(cache.glob("*/*"))[first::2]:
        file.write_bytes(file.read_bytes()[:-1] + b"\xa5")
    assert answers(path) == expected


def test_where_memory_is_short_the_columns_are_in_files(path, expected, cache, monkeypatch):
    monkeypatch.setattr(room, "LEAST_BYTES", 1000)
    monkeypatch.setattr(room.limits, "headroom", lambda: 0)
    assert not room.zeros(1000, np.int32).flags.owndata and not list(cache.iterdir())
    assert answers(path) == expected


def test_a_very_long_column_is_used_from_the_index(path, cache, monkeypatch):
    monkeypatch.setattr(kept, "MAPPED_BYTES", 1000)
    assert not account_of(hprof.load(path)).analysis.graph.edge_target.flags.writeable


def test_without_a_cache_folder_or_threads_the_answers_are_the_same(path, expected, cache, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    monkeypatch.setattr(room, "MOST_IN_MEMORY", 0)
    monkeypatch.setattr(room, "LEAST_BYTES", 1000)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert answers(path) == expected


def test_a_cut_dump_gives_the_same_answers_too(path, tmp_path, request):
    (cut := tmp_path / "cut.hpdump").write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    small = hprof.load(cut).report()
    request.getfixturevalue("cache")
    assert not small["complete"] and hprof.load(cut).report() == small == hprof.load(cut).report()


def test_an_open_dump_may_be_replaced_but_not_written_over(tmp_path, cache):
    def write(path, name):
        heap = HandmadeHeap()
        heap.root(heap.add(name), "app")
        return heap.write(path)

    dump = hprof.load(path := write(tmp_path / "a.hpdump", "One"))
    os.replace(write(tmp_path / "b.hpdump", "Two"), path)
    assert len(dump.find("One")) == len(hprof.load(path).find("Two")) == 1
    dump = hprof.load(write(path, "Three"))
    write(path, "Seventeen")
    with pytest.raises(hprof.DumpError, match="has changed since it was opened"):
        dump.report()


def test_a_column_in_its_file_is_indexed_like_an_array(path, cache):
    table = read.read(path).table("objects")
    whole, column = table.numbers("size", 1), Column(table, "size")
    some, last = np.random.default_rng(0).integers(0, len(whole), (50, 4)), len(whole) - 1
    for key in (0, 1, last, -1, np.int32(9), [], [0, 0, last], some, whole > 99, np.s_[:], np.s_[0:0]):
        assert np.array_equal(column[key], whole[key]) and np.shape(column[key]) == np.shape(whole[key])
    for key in (np.s_[0:5], np.s_[9_000:40_000], np.s_[last:], np.s_[::-3]):
        assert np.array_equal(column[key], whole[key])
    with pytest.raises(IndexError):
        column[last + 1]
    assert [column[node] for node in range(1000)] == whole[:1000].tolist()


ADDRESSES = st.lists(
    st.integers(0, 2**64 - 1) | st.integers(0, 80) | st.integers(500, 530).map(lambda n: 8 * n)
)


@settings(max_examples=60, deadline=None)
@given(ADDRESSES, ADDRESSES, st.sampled_from([0, 400]))
def test_the_first_object_at_each_address_is_found(listed, others, pages):
    listed = listed + [page << 22 for page in range(pages)]
    addresses = Addresses(Table("objects", {"address": np.array(listed, np.uint64)}))
    addresses.gather()
    addresses.place()
    addresses.find(np.array(listed + others, np.uint64), found := np.empty(len(listed + others), np.int32))
    assert found.tolist() == [listed.index(each) + 1 if each in listed else 0 for each in listed + others]


def test_edges_are_added_after_their_sources_own_in_any_batch(monkeypatch):
    monkeypatch.setattr(ranges, "_BATCH", 3)
    first_edge, targets = np.array([0, 1, 1, 4, 6, 6], np.int32), np.arange(6, dtype=np.int32)
    links = Links(first_edge, targets, targets.astype(np.uint8), *[np.zeros(0, np.int32)] * 5)
    source, new = np.array([4, 1, 2, 1], np.int32), np.array([10, 11, 12, 13], np.int32)
    links = links.with_edges(AddedEdges(source, new, new.astype(np.uint8), new))
    assert links.first_edge.tolist() == [0, 1, 3, 7, 9, 10]
    assert links.target.tolist() == links.kind.tolist() == [0, 11, 13, 1, 2, 3, 12, 4, 5, 10]


def test_work_on_several_threads_keeps_its_order_and_its_errors():
    assert cores.each(str, range(50), 4) == list(map(str, range(50)))
    with pytest.raises(ZeroDivisionError):
        cores.each(lambda number: 1 / (number - 30), range(50), 4)

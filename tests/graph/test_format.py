"""What is written is what is read, by hprof and by a reader that knows only docs/internals/dump-format.md."""

import zlib

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handmade import HandmadeHeap, encode_table
from hprof.analysis.graph.row_index import RowIndex
from hprof.dumpfile.read import read
from hprof.dumpfile.table import Table
from hprof.dumpfile.write import HEADER, encode_record

examples = settings(max_examples=60, deadline=None, derandomize=True, database=None)

EDGE_CASES = [0, 1, 127, 128, 255, 256, 65535, 65536, 2**32 - 1, 2**32, 2**63 - 1]
numbers = st.sampled_from(EDGE_CASES) | st.integers(0, 2**63 - 1)
addresses = numbers | st.integers(2**63, 2**64 - 1)
texts = st.text(st.characters(exclude_categories=()), max_size=20)


def varints(values):
    data = bytearray()
    for value in values:
        while value > 127:
            data.append(128 + value % 128)
            value //= 128
        data.append(value)
    return bytes(data)


def coded(coding, values):
    if coding == "delta8":
        values = [value // 8 for value in values]
    if coding != "varint":
        steps = [(b - a + 2**63) % 2**64 - 2**63 for a, b in zip([0, *values], values, strict=False)]
        values = [2 * step if step >= 0 else -2 * step - 1 for step in steps]
    return [coding, varints(values)]


@pytest.fixture(scope="module")
def contents_of(tmp_path_factory):
    path = tmp_path_factory.mktemp("format") / "a.hpdump"

    def contents(*records):
        path.write_bytes(HEADER + b"".join(records) + encode_record("end", {}))
        return read(path)

    return contents


@examples
@given(st.lists(st.tuples(numbers, texts, addresses), max_size=8), st.sampled_from([1, 150]))
def test_tables_come_back_as_written(contents_of, rows, repeats):
    columns = {name: [row[i] for row in rows] * repeats for i, name in enumerate(["id", "name", "address"])}
    table = contents_of(encode_table("types", columns)).table("types")
    assert {name: list(table[name]) for name in columns} == columns
    assert table["module"] == [""] * len(rows) * repeats


@examples
@given(st.lists(st.tuples(st.sampled_from(["varint", "delta", "delta8", None]), st.lists(addresses))))
def test_chunks_of_any_coding_join_up(chunks):
    table, expected = Table("edges"), []
    for coding, values in chunks:
        values = [value & ~7 if coding == "delta8" else value if coding else 0 for value in values]
        columns = {"target": coded(coding, values)} if coding else {"kind": coded("varint", values)}
        table.add_chunk({"rows": len(values), "columns": columns})
        expected += values
    assert table["target"].tolist() == expected


@examples
@given(st.lists(numbers, min_size=1, max_size=6), st.sampled_from(["varint", "delta"]))
def test_a_narrow_column_loses_no_value(values, coding):
    table = Table("objects")
    table.add_chunk({"rows": len(values), "columns": {"size": coded(coding, values)}})
    assert table["size"].tolist() == values
    assert table["size"].dtype == np.min_scalar_type(max(values))


@examples
@given(st.binary(max_size=24), st.integers(0, 12), st.sampled_from(["varint", "delta", "delta8", "text"]))
def test_any_bytes_are_a_whole_column_or_refused(data, rows, coding):
    table = Table("new")
    try:
        table.add_chunk({"rows": rows, "columns": {"x": [coding, data]}})
    except ValueError as error:
        assert "one value for each row" in str(error)
    else:
        assert len(table["x"]) == rows
        assert coding == "text" or sum(byte < 128 for byte in data) == rows


@examples
@given(st.lists(addresses | st.integers(0, 64)), st.lists(addresses | st.integers(0, 64)), st.booleans())
def test_the_index_finds_the_first_row_of_each_key(keys, others, aligned):
    wanted = keys + others
    found = RowIndex(np.array(keys, np.uint64), aligned).find(np.array(wanted, np.uint64))
    assert found.tolist() == [keys.index(key) if key in keys else -1 for key in wanted]


@pytest.mark.parametrize("stride", [1, 16, 4096, 2**32, 2**44])
def test_the_index_copes_with_regular_keys(stride):
    keys = np.arange(200_000, dtype=np.uint64) * np.uint64(stride)
    assert np.array_equal(RowIndex(keys, aligned=True).find(keys), np.arange(len(keys)))


def test_stock_msgpack_reads_a_dump():
    heap = HandmadeHeap()
    heap.edge(heap.root(heap.add("module")), heap.add("dict"))
    data = heap.encode()
    unpacker = msgpack.Unpacker()
    unpacker.feed(data)
    assert next(unpacker) == ["hprof-dump", 1]
    start, payloads = unpacker.tell(), {}
    for kind, payload, crc in unpacker:
        assert crc == zlib.crc32(data[start : unpacker.tell() - 5])
        start, payloads[kind] = unpacker.tell(), msgpack.unpackb(payload)
    assert payloads["process"]["pid"] == 412
    assert payloads["end"] == {"objects": 2, "edges": 1}


def test_what_a_later_version_adds_is_passed_over(contents_of):
    columns = {"time_ns": ["varint", b"\5"], "colour": ["zstd", b"?"], "weight": ["varint", b"\1"]}
    contents = contents_of(
        encode_record("process", {"pid": 7, "mood": ["calm"]}),
        encode_record("weather", {"wind": 3}),
        encode_record("gusts", {"rows": 1, "columns": {"speed": ["zstd", b"?"]}}),
        encode_record("timeline", {"rows": 1, "columns": columns, "note": "new"}),
    )
    assert contents.complete
    assert contents.record("process")["pid"] == 7
    assert contents.table("timeline")["time_ns"].tolist() == [5]


def test_later_keys_of_a_map_replace_earlier_ones(contents_of):
    contents = contents_of(encode_record("counters", {"a": 1, "b": 2}), encode_record("counters", {"b": 3}))
    assert contents.record("counters") == {"a": 1, "b": 3}

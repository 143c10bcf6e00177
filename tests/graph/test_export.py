"""The exports of a handmade dump, whose right figures are known. tests/system/viewers loads real ones."""

import gzip
import json
import os
import stat
import struct
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import hprof
import running
from fuzzing import FORMATS
from handmade import START_NS, HandmadeHeap
from hprof.cli import main
from hprof.dumpfile.schema import ObjectFlag
from hprof_export.json_rows import rows
from sample_heap import MAIN, SECOND, sample_heap

GIB = 1 << 30


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export(heap, name, *flags):
    assert main(["export", heap.write("a.hpdump"), "--format", name, "-o", "out", *flags]) == 0
    return Path("out").read_bytes()


def refusal(capfd, heap, *arguments):
    assert main(["export", heap.write("a.hpdump"), *arguments]) == 2
    assert os.listdir() == ["a.hpdump"]
    (line,) = capfd.readouterr().err.splitlines()
    return line


def snapshot_nodes(data):
    """Each node as a dict, with its edges as (type, name, position of the target)."""
    file = json.loads(data)
    meta, strings = file["snapshot"]["meta"], file["strings"]
    assert [*file][:: len(file) - 1] == ["snapshot", "strings"]
    edges = [
        (meta["edge_types"][0][kind], name if kind == 1 else strings[name], target // 7)
        for kind, name, target in np.reshape(file["edges"], (-1, 3)).tolist()
    ]
    nodes = [
        dict(zip(meta["node_fields"], row, strict=True))
        for row in np.reshape(file["nodes"], (-1, 7)).tolist()
    ]
    assert (len(nodes), len(edges)) == (file["snapshot"]["node_count"], file["snapshot"]["edge_count"])
    for node in nodes:
        node["name"] = strings[node["name"]]
        node["edges"], edges = edges[: node["edge_count"]], edges[node["edge_count"] :]
    assert not edges
    ids = [node["id"] for node in nodes]
    assert len(set(ids)) == len(ids) and all(number % 2 and number < 2**32 for number in ids)
    return nodes


def named(nodes, name):
    return [node for node in nodes if node["name"] == name]


def test_numbers_are_spelt_as_json_would():
    numbers = [0, 7, 10, 99, 100, 1001, 2**31, 2**32 - 1]
    assert json.loads(b"[%s]" % rows(numbers, 0)) == [each for number in numbers for each in (number, 0)]
    assert rows([], 5) == b""


def test_the_object_graph_as_arrays():
    graph = hprof.load(sample_heap().write("a.hpdump")).object_graph()
    types = [graph.types[index] for index in graph.type]
    cache, profile = types.index("list"), types.index("app.Profile")
    assert graph.retained[cache] == 88 + 4 * 1_000_048
    edges = slice(*graph.first_edge[profile : profile + 2])
    assert [graph.texts[name] for name in graph.edge_name[edges]] == ["text", ""]
    assert graph.edge_name[slice(*graph.first_edge[cache : cache + 2])].tolist() == [0, 1, 2, 3]
    assert (graph.allocation_id[profile], graph.stacks[graph.stack[profile]][0].line) == (1, 41)
    assert [types[node] for node in (*graph.unrooted, *graph.garbage)] == ["bytearray", "app.Node"]
    with pytest.raises(ValueError, match="read-only"):
        graph.size[1] = 0


def test_hprofs_own_objects_weigh_nothing():
    heap = HandmadeHeap()
    heap.edge(heap.root(heap.add("dict", 64)), heap.add("dict", 5000, flags=ObjectFlag.OWN))
    graph = hprof.load(heap.write("a.hpdump")).object_graph()
    assert [graph.types[index] for index in graph.type[1:]] == ["dict", "(hprof)"]
    assert graph.retained.tolist() == [64, 64, 0]


def test_a_heap_snapshot_keeps_names_and_what_retains():
    nodes = snapshot_nodes(export(sample_heap(), "heapsnapshot"))

    def edges(node):
        return [(kind, name, nodes[target]["name"]) for kind, name, target in node["edges"]]

    assert [name for _, _, name in edges(nodes[0])] == ["(GC roots)", "(unrooted)", "(garbage)"]
    assert edges(*named(nodes, "dict")) == [
        ("property", "CACHE", "list"),
        ("property", "Profile", "type Profile"),
    ]
    assert edges(*named(nodes, "list")) == [("element", index, "app.Profile") for index in range(4)]
    assert edges(named(nodes, "app.Node")[1]) == [
        ("property", "next", "app.Node"),
        ("weak", "profile", "app.Profile"),
    ]
    assert edges(*named(nodes, "(unrooted)")) == [("element", 0, "bytearray")]


def test_an_object_past_4_gib_is_split():
    heap = HandmadeHeap()
    for size in 5 * GIB + 3, 4 * GIB - 1, 4 * GIB:
        heap.edge(heap.root(heap.add("bytes", size)), heap.add("int", 28))
    nodes = snapshot_nodes(export(heap, "heapsnapshot"))
    owners = [nodes[target] for _, _, target in nodes[1]["edges"]]
    sizes = [[node["self_size"], *(nodes[edge[2]]["self_size"] for edge in node["edges"])] for node in owners]
    assert [sum(parts) - 28 for parts in sizes] == [5 * GIB + 3, 4 * GIB - 1, 4 * GIB]
    assert max(map(max, sizes)) < 2**32


def test_an_object_keeps_its_id_in_the_next_snapshot():
    def ids(*addresses):
        heap = HandmadeHeap()
        for address in addresses:
            heap.root(heap.add(f"T{address}", address=address))
        return {node["name"]: node["id"] for node in snapshot_nodes(export(heap, "heapsnapshot"))}

    kept, alike = 0x7F0012345670, [16 + (number << 40) for number in range(5)]
    assert ids(kept)[f"T{kept}"] == ids(*alike, 0x55550000, kept)[f"T{kept}"]


@pytest.mark.parametrize("first_id", [0, 2**40])
def test_a_timeline_places_objects_in_their_slices(first_id):
    heap = sample_heap()
    for table, column in ("samples", "id"), ("slices", "last_id"):
        for row in heap.rows[table]:
            row[column] += first_id
    data = export(heap, "heaptimeline")
    nodes, (times, last_ids) = snapshot_nodes(data), np.reshape(json.loads(data)["samples"], (-1, 2)).T
    assert times[last_ids.searchsorted([node["id"] for node in named(nodes, "str")])].tolist() == [
        second * 10**6 for second in (1, 2, 3, 4)
    ]
    assert last_ids.searchsorted(named(nodes, "list")[0]["id"]) == 0


def test_a_filter_chooses_the_objects_that_keep_their_stack():
    nodes = snapshot_nodes(export(sample_heap(), "heaptimeline", "--thread", "413"))
    assert [node["trace_node_id"] > 0 for node in named(nodes, "str")] == [False, True, False, True]


def test_a_heap_profile_counts_lines_from_zero():
    (module,) = json.loads(export(sample_heap(), "heapprofile"))["head"]["children"]
    load, inflate = module["children"]
    assert (load["callFrame"]["lineNumber"], load["selfSize"], inflate["selfSize"]) == (40, 192, 300_000)
    assert load["children"][0]["selfSize"] == 4_000_000


@pytest.mark.parametrize("name", ["heapprofile", "heapsnapshot", "pprof", "collapsed"])
def test_a_stack_deeper_than_pythons_recursion_limit(name):
    heap = sample_heap()
    heap.site(heap.stack(*[("descend", "deep.py", 3)] * 1020), 99)
    data = export(heap, name)
    assert b"descend" in (gzip.decompress(data) if name == "pprof" else data)


PARSED = "<module> (/srv/app.py:90);Cache.load (/srv/app.py:41);parse (/srv/lib/parser.py:7)"
LOADED = "<module> (/srv/app.py:90);Cache.load (/srv/app.py:41)"
INFLATED = "<module> (/srv/app.py:90);inflate (/usr/lib/libz.so.1)"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", {PARSED: 4_000_000, INFLATED: 300_000, LOADED: 192}),
        ("--kind native", {INFLATED: 300_000}),
        ("--kind stack", {INFLATED: 7, LOADED: 3}),
        ("--state native", {INFLATED: 300_000}),
        ("--thread 413", {PARSED: 2_000_000, LOADED: 96}),
        ("--function load --file app.py", {PARSED: 4_000_000, LOADED: 192}),
        ("--file lib/parser.py --pid 412", {PARSED: 4_000_000}),
        ("--time-origin 2s --time-extent 1s", {PARSED: 1_000_000, LOADED: 48}),
        ("--time-origin -55s", {INFLATED: 300_000}),
        ("--time-origin 2023-11-14T22:13:24Z --kind object", {PARSED: 1_000_000, LOADED: 48}),
    ],
)
def test_collapsed_stacks_through_the_filter_flags(flags, expected):
    lines = export(sample_heap(), "collapsed", *flags.split()).decode().splitlines()
    assert {line.rpartition(" ")[0]: int(line.rpartition(" ")[2]) for line in lines} == expected


def test_odd_names_stay_on_their_line():
    heap = HandmadeHeap()
    heap.site(heap.stack(("a;b\n\udcff", "é.py", 1), MAIN), 5 * GIB)
    heap.site(0, 8)
    assert export(heap, "collapsed").decode().splitlines() == [
        f"<module> (/srv/app.py:90);a_b_\\udcff (é.py:1) {5 * GIB}",
        "(no stack) 8",
    ]


def test_a_trace_has_the_timeline_the_collections_and_the_spaces():
    events = json.loads(export(sample_heap(), "trace"))["traceEvents"]
    last = [event for event in events if event["name"] == "memory"][-1]
    assert last["ts"] == (START_NS + 4 * SECOND) // 1000
    assert last["args"] == {"rss": 64 << 20, "used": 64 << 20, "live": 4_000_192}
    assert [event["dur"] for event in events if event["ph"] == "X"] == [3000]
    (spaces,) = [event["args"]["dumps"]["allocators"] for event in events if event["ph"] == "v"]
    assert spaces["python/pymalloc"]["attrs"]["size"]["value"] == "2800000"
    assert {"python/pymalloc": 40 << 20} in [event["args"] for event in events if event["ph"] == "C"]


def test_a_java_dump_is_a_run_of_whole_records():
    data, tags = export(sample_heap(), "hprof"), Counter()
    assert data.startswith(b"JAVA PROFILE 1.0.2\0") and b"app/Profile" in data
    offset = 31
    while offset < len(data):
        tag, _, length = struct.unpack_from(">BII", data, offset)
        tags[tag] += 1
        offset += 9 + length
    assert (offset, tag, tags[0x2C]) == (len(data), 0x2C, 1)


@pytest.mark.parametrize(
    ("flags", "setting"),
    [
        ("--format heapsnapshot", "dump.at_exit = true"),
        ("--format hprof", "dump.at_exit = true"),
        ("--format heaptimeline", "tracking.enabled = true"),
        ("--format heapprofile", "sampling.enabled = true"),
        ("--format pprof", "sampling.enabled = true"),
        ("--format collapsed", "sampling.enabled = true"),
        ("--format trace", "sampling.enabled = true"),
        ("--format pprof --kind stack", "stacks.enabled = true"),
        ("--format pprof --thread 5", "sampling.enabled = true"),
    ],
)
def test_a_dump_without_the_data_names_the_setting(capfd, flags, setting):
    assert setting in refusal(capfd, HandmadeHeap(), "-o", "out", *flags.split())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--format prof -o out", "there is no format prof; did you mean"),
        ("-o out.txt", "--format is needed: choose from heapsnapshot, heaptimeline"),
        ("--format pprof -o a.hpdump", "is the name of a dump"),
        ("--format pprof -o gone/out", "gone/out can't be written: No such file"),
        ("--format pprof -o .", ". can't be written: Is a directory"),
        ("--format pprof -o /dev/full", "/dev/full can't be written: No space left"),
        ("--format pprof -o out --thread 5", "no sample in a.hpdump passes the filter"),
        ("--format pprof -o out --pid 5", "no sample in a.hpdump passes the filter"),
        ("--format heapprofile -o out --kind stack", "no allocation samples that pass the filter"),
        ("--format pprof -o out --time-origin soon", "--time-origin soon: expected"),
    ],
)
def test_a_wrong_request_writes_nothing(capfd, arguments, cause):
    assert cause in refusal(capfd, sample_heap(), *arguments.split())


def test_a_failed_export_keeps_the_older_file():
    Path("out.folded").write_text("older")
    assert main(["export", HandmadeHeap().write("a.hpdump"), "-o", "out.folded"]) == 2
    assert Path("out.folded").read_text() == "older"


def test_the_extension_picks_the_format_and_the_file_is_private():
    assert main(["export", sample_heap().write("a.hpdump"), "-o", "heap.pb.gz"]) == 0
    assert b"inuse_space" in gzip.decompress(Path("heap.pb.gz").read_bytes())
    assert stat.S_IMODE(os.stat("heap.pb.gz").st_mode) == 0o600


@pytest.mark.parametrize("name", FORMATS)
def test_a_cut_dump_is_exported_with_a_warning(capfd, name):
    assert (
        main(["export", sample_heap().write("a.hpdump", complete=False), "--format", name, "-o", "out"]) == 0
    )
    assert "was cut" in capfd.readouterr().err and os.path.getsize("out") > 100


def test_a_plugin_adds_a_format(tmp_path):
    running.script(
        tmp_path,
        """
        import hprof

        def total(dump, stream):
            stream.write(b"%d" % dump.object_graph().size.sum())

        @hprof.hookimpl
        def hprof_exporters():
            yield hprof.Exporter("total", ".total", total)
            yield hprof.Exporter("faulty", ".faulty", lambda dump, out: 1 / 0)
        """,
        "totals.py",
    )
    (metadata := tmp_path / "totals-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: totals\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[hprof]\ntotals = totals\n")
    (tmp_path / "hprof-dumps").mkdir()
    sample_heap().write("hprof-dumps/a.hpdump")
    env = {"PYTHONPATH": tmp_path}
    assert running.hprof(tmp_path, "export", "--format", "total", "-o", "-", env=env).stdout == "4007464"
    done = running.hprof(tmp_path, "export", "-o", "a.faulty", env=env, status=2)
    assert done.stderr == "hprof: the faulty exporter failed: ZeroDivisionError('division by zero')\n"

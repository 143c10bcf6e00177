"""Chrome DevTools and memlab read the three JavaScript formats."""

import json
from collections import Counter

import hprof


def objects(nodes, graph):
    """The file's nodes that are the graph's: they follow its root, in order."""
    return nodes[2 : len(graph.size) + 1]


def test_devtools_retains_what_hprof_does(dump, export, viewer):
    graph = dump.object_graph()
    nodes = json.loads(viewer("devtools.mjs", export(dump, "a.heapsnapshot")))["nodes"]
    assert [node["retained"] for node in objects(nodes, graph)] == graph.retained[1:].tolist()
    assert nodes[0]["retained"] == sum(node["size"] for node in nodes) == graph.size.sum()


def test_devtools_agrees_with_the_report(real, export, viewer):
    nodes = json.loads(viewer("devtools.mjs", export(real, "a.heapsnapshot")))["nodes"]
    report = real.report()
    frames = sum(node["size"] for node in nodes if node["name"].startswith(("(frame)", "(thread)")))
    assert nodes[0]["retained"] - frames == report["heap"]["bytes"]
    (reported,) = [row for row in report["types"] if row["name"].endswith("Session")]
    sessions = [node for node in nodes if node["name"] == "__main__.Session"]
    assert len(sessions) == reported["count"] == 900
    assert sum(node["retained"] for node in sessions) == reported["retained_bytes"]


def test_memlab_retains_what_hprof_does(dump, export, viewer):
    graph = dump.object_graph()
    retained = json.loads(viewer("memlab.mjs", export(dump, "a.heapsnapshot")))
    assert objects(retained, graph) == graph.retained[1:].tolist()


def test_devtools_compares_two_snapshots(recorded, export, viewer):
    before = export(hprof.load(recorded / "before.hpdump"), "before.heapsnapshot")
    changes = json.loads(viewer("devtools.mjs", before, recorded / "direct.heapsnapshot"))["changes"]
    assert changes["__main__.Late"] == [250, 0]
    assert changes["__main__.Session"] == [0, 100]


def test_devtools_shows_the_timeline_and_the_allocation_stacks(real, export, viewer):
    loaded = json.loads(viewer("devtools.mjs", export(real, "a.heaptimeline")))
    nodes, timeline = loaded["nodes"], loaded["timeline"]
    assert sum(timeline["sizes"]) == nodes[0]["retained"]

    def times(name):
        ids = [node["id"] for node in nodes if node["name"] == name]
        slices = list(zip(timeline["timestamps"], timeline["lastAssignedIds"], strict=True))
        return [next(time for time, last in slices if number <= last) for number in ids]

    assert 0 < max(times("__main__.Session")) < min(times("__main__.Late"))
    tokens = max(
        loaded["traces"], key=lambda trace: trace["liveSize"] * (trace["name"] == "Session.__init__")
    )
    assert (tokens["line"], tokens["liveCount"]) == (15, 900 + 250)


def test_devtools_reads_a_heap_profile(dump, export, viewer):
    loaded = json.loads(viewer("heapprofile.mjs", export(dump, "a.heapprofile")))
    shown, expected = Counter(), Counter()
    for call in loaded["calls"]:
        shown[call["function"], call["file"], call["line"]] += call["self"]
    for site in dump.sites():
        expected[site.stack[0][:3] if site.stack else ("(no stack)", "", 0)] += site.live_bytes
    assert shown == expected
    assert loaded["total"] == expected.total() > 0

"""Every file that a release wrote opens whole. fixtures/README.md says how they were made."""

import json

import pytest

import hprof
import released
import running

MIB = 1 << 20
EXPECTED = json.loads((released.FIXTURES / "tables.json").read_text())


def totals(table):
    """Each column's length, and its sum; for text, the sum of the lengths."""
    return {
        name: [len(column), sum(len(value) if isinstance(value, str) else int(value) for value in column)]
        for name, column in table.items()
    }


@pytest.mark.parametrize("name", EXPECTED)
def test_every_row_is_read(name, tmp_path):
    dump = hprof.load(released.unpack(name, tmp_path))
    assert dump.complete
    tables = dict(EXPECTED[name])
    if end := tables.pop("end", None):
        graph = dump.object_graph()
        assert len(graph.address[:]) == end["objects"] + 1 and len(graph.edge_target) > 0.99 * end["edges"]
    for table, columns in tables.items():
        assert totals(dump.table(table)).items() >= columns.items()


@pytest.mark.parametrize(
    ("name", "reason"), [("v1-full.hpdump", "manual"), ("v1-oom.hpdump", "memory_error")]
)
def test_a_dump_names_its_leak(name, reason, tmp_path):
    report = running.report(tmp_path, released.unpack(name, tmp_path))
    suspect = report["suspects"][0]
    assert report["reason"] == reason and "CACHE" in " ".join(suspect["path"])
    assert suspect["sites"][0]["stack"][0]["function"] == "load_profile"
    assert suspect["retained_bytes"] == pytest.approx((20 if reason == "manual" else 40) * MIB, rel=0.02)


def test_a_recorder_file_names_its_line(tmp_path):
    report = running.report(tmp_path, released.unpack("v1.hprec", tmp_path))
    sites = report["sites"][:2]
    assert report["reason"] == "killed"
    assert {site["stack"][0]["function"] for site in sites} == {"load_profile"}
    assert sum(site["live_bytes"] for site in sites) == pytest.approx(40 * MIB, rel=0.1)

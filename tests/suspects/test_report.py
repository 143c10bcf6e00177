"""The report's data and text."""

import json
import os

import pytest

import hprof
from handmade import START_NS, HandmadeHeap
from hprof.dumpfile.schema import EdgeKind as Edge
from hprof.dumpfile.schema import ObjectFlag
from hprof.report import text
from hprof.report.dump import account_of
from hprof.report.story import story_of
from leaky_heap import MIB, SECOND, Heap


def leak(**process):
    heap = Heap(**process)
    heap.fill(heap.var("CACHE", "list", length=100), 100, MIB)
    return heap


def report_of(heap, folder, **options):
    return hprof.load(heap.write(folder / "heap.hpdump", **options)).report()


def text_of(heap, folder, brief=False):
    return render(heap.write(folder / "heap.hpdump"), brief)


def render(path, brief=False):
    return text.render(story_of(account_of(hprof.load(path))), brief)


def test_the_report_has_the_contracts_keys_and_is_json(tmp_path):
    report = report_of(leak(), tmp_path)
    assert json.loads(json.dumps(report)) == report
    assert (report["schema"], report["reason"], report["complete"]) == (1, "manual", True)
    assert report["heap"] == {"objects": 103, "bytes": 100 * MIB + 48}
    assert report["failed_request"] is None
    assert {"pid", "rss_bytes", "limit_bytes"} <= report["process"].keys()
    assert {"spaces", "threads", "counters"} <= report.keys()
    assert report["sites"][0]["stack"][0].items() >= {"function": "make", "line": 4, "user": True}.items()
    owners = report["owners"]["children"][0]["children"][0]
    assert (owners["name"], owners["retained_bytes"]) == ("CACHE (list)", 100 * MIB + 16)


def test_a_type_retains_each_byte_once(tmp_path):
    heap = Heap()
    outer = heap.var("TREE", "Node", size=100)
    heap.edge(heap.edge(outer, heap.add("Node", 100), name="left"), heap.add("str", 1000), name="text")
    heap.var("spare", "Node", size=5000, flags=ObjectFlag.OWN)
    (node,) = (each for each in report_of(heap, tmp_path)["types"] if each["name"] == "Node")
    assert (node["count"], node["shallow_bytes"], node["retained_bytes"]) == (2, 200, 1200)


@pytest.mark.parametrize(
    ("reason", "ending", "verdict"),
    [
        ("exit", {}, "ended with 290 MiB."),
        ("near_limit", {}, "was running out of memory at 290 MiB, against its container's limit of 300 MiB."),
        ("killed", {}, "was last seen at 290 MiB, near its container's limit of 300 MiB."),
        (
            "killed",
            {"signal": 9},
            "was killed at 290 MiB, near its container's limit of 300 MiB, by SIGKILL.",
        ),
        ("killed", {"signal": 9, "oom_kill": True}, "its container's limit: it ran out of memory."),
        ("killed", {"signal": 9, "oom_kill": False}, "not by the kernel's out-of-memory killer."),
        (
            "killed",
            {"exit_status": 3},
            "ended abruptly at 290 MiB, near its container's limit of 300 MiB, and exit status 3.",
        ),
        ("killed", {"signal": 11}, "was ended by SIGSEGV at 290 MiB, near its container's limit of 300 MiB."),
    ],
)
def test_the_verdict_says_how_it_ended(tmp_path, reason, ending, verdict):
    heap = leak(
        reason=reason, rss_bytes=290 * MIB, used_bytes=295 * MIB, limit_bytes=300 * MIB, limit_kind="cgroup"
    )
    assert hprof.Dump(heap.write(tmp_path / "a.hpdump"), ending=ending).report()["verdict"].endswith(verdict)


def test_the_verdict_says_what_filled_an_address_space(tmp_path):
    sizes = {"rss_bytes": 18 * MIB, "used_bytes": 995 * MIB, "limit_bytes": 1000 * MIB}
    verdict = report_of(Heap(reason="memory_error", limit_kind="address_space", **sizes), tmp_path)["verdict"]
    assert verdict.endswith("at 18 MiB, with 995 MiB mapped against its address-space limit of 1000 MiB.")


def test_what_grew_between_the_dump_and_the_death_comes_first(tmp_path):
    last = Heap(reason="killed", rss_bytes=900 * MIB, time_ns=START_NS + 600 * SECOND)
    last.site(last.stack(("export", "/srv/app.py", 9)), 500 * MIB)
    report = hprof.Dump(leak().write(tmp_path / "a.hpdump"), last.write(tmp_path / "b.hpdump")).report()
    assert (report["reason"], report["process"]["rss_bytes"]) == ("killed", 900 * MIB)
    assert [each["kind"] for each in report["suspects"]] == ["allocated", "retained"]
    assert "The owners are from an earlier dump at 400 MiB, 9 min before it was last seen." in report["notes"]


def test_a_cut_dump_says_so_and_invents_no_leak(tmp_path):
    heap = leak()
    data = heap.encode()
    for length in range(len(data) // 20, len(data), len(data) // 20):
        (tmp_path / "cut.hpdump").write_bytes(data[:length])
        try:
            report = hprof.load(tmp_path / "cut.hpdump").report()
        except hprof.DumpError:
            assert length < 500
            continue
        assert not report["complete"]
        assert "cut short" in render(tmp_path / "cut.hpdump")
        assert {each["kind"] for each in report["suspects"]} <= {"retained", "allocated"}


def test_names_from_the_program_cannot_drive_the_terminal(tmp_path):
    odd = "\x1b[2J\n\r\x9b\u202e\udc80"
    heap = Heap(program=odd)
    heap.fill(heap.edge(heap.var(odd, odd), heap.add(odd), Edge.ATTRIBUTE, odd), 100, MIB, odd)
    lines = text_of(heap, tmp_path).split("\n")
    assert all(line.isprintable() for line in lines)
    assert lines[0].startswith(r"hprof: \x1b[2J\n\r\x9b\u202e\udc80 (pid 412)")


@pytest.mark.parametrize(
    ("name", "age", "source"), [("app.py", -1, "x = make()"), ("app.py", 100, ""), ("secrets", -1, "")]
)
def test_only_unchanged_source_files_are_quoted(tmp_path, name, age, source):
    (file := tmp_path / name).write_text("# page\f\n    x = make()\n")
    os.utime(file, ns=(0, START_NS + age * SECOND))
    heap = Heap()
    heap.site(heap.stack(("loads", "/lib/json.py", 1), ("main", str(file), 2)), MIB)
    location = report_of(heap, tmp_path)["sites"][0]["location"]
    assert (location["function"], location["source"]) == ("main", source)


def test_a_file_without_a_graph_tells_the_line_and_the_climb(tmp_path):
    heap = HandmadeHeap(reason="killed", rss_bytes=120 * MIB)
    heap.site(heap.stack(("export", "/srv/app.py", 9)), 100 * MIB, live_error=5 * MIB)
    for second in range(101):
        heap.row("timeline", time_ns=START_NS + second * SECOND, rss_bytes=(20 + second) * MIB)
    words = text_of(heap, tmp_path, brief=True)
    assert "100 MiB, 83% of the process, was allocated by one line and not freed" in words
    assert "app.py:9 in export    100 MiB ±5%" in words
    assert "grew from 25 MiB by 1.0 MiB/s for 93 s" in words


def test_why_tells_a_chain_once(tmp_path):
    heap = Heap()
    link = heap.edge(heap.var("LOG", "Log"), heap.add("Link", 100), name="next")
    for _ in range(999):
        link = heap.edge(link, heap.add("Link", 100), name="next")
    dump = hprof.load(heap.write(tmp_path / "a.hpdump"))
    (chain,) = dump.why("Link")
    assert (chain["count"], chain["retained_bytes"]) == (1000, 100_000)
    assert dump.object(link).path() == [
        "module app",
        "LOG (Log)",
        ".next (1,000 Link, linked)",
        ".next (Link)",
    ]


def test_a_filter_picks_sites_and_suspects(tmp_path):
    heap = leak()
    heap.fill(heap.var("OTHER", "list"), 20, MIB, "another")
    report = hprof.load(heap.write(tmp_path / "a.hpdump")).report(function="another")
    assert [each["path"][1] for each in report["suspects"]] == ["OTHER (list)"]
    assert [site["live_bytes"] for site in report["sites"]] == [20 * MIB]

"""What can be checked of the pages without a browser; tests/system/browser does the rest."""

import json
import re
import stat
from itertools import pairwise

import pytest

import hprof
import running
from generated.lives import Life
from handmade import START_NS, HandmadeHeap
from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.owners.dominator_tree import dominator_tree
from hprof.analysis.queries.by_type.holders import type_holders
from hprof.dumpfile.model import Frame
from hprof.dumpfile.schema import EdgeKind
from hprof.report.dump import account_of
from hprof.report.html import charts, diff, libraries, report
from hprof.report.story import story_of
from running import hprof as run_hprof
from showcase import MIB, showcase


def load(heap, folder, complete=True):
    return hprof.load(heap.write(folder / "a.hpdump", complete))


def test_the_page_is_private_and_replaces_no_dump(tmp_path):
    before = showcase().write(tmp_path / "dump").read_bytes()
    run_hprof(tmp_path, "report", "dump", "--html", "report.html")
    assert stat.S_IMODE((tmp_path / "report.html").stat().st_mode) == 0o600
    for flags, cause in (
        (["--html", "dump"], "is the name of a dump"),
        (["--html", "missing/report.html"], "No such file"),
        (["--html", "report.html", "--json"], "can't be used together"),
    ):
        (line,) = run_hprof(tmp_path, "report", "dump", *flags, status=2).stderr.splitlines()
        assert cause in line
    assert (tmp_path / "dump").read_bytes() == before


def test_without_the_libraries_the_page_has_tables_and_says_why(tmp_path, monkeypatch):
    monkeypatch.setattr(libraries, "FOLDER", tmp_path / "none")
    dump = load(showcase(), tmp_path)
    page = report.render(dump)
    assert all(text in page for text in ("install hprof again with npm", "CACHE (dict)", "<td>60.0 s</td>"))
    assert 'id="flame"' not in page
    assert "install hprof again with npm" in diff.render(dump, dump)


def test_a_tarball_with_another_checksum_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(libraries, "FOLDER", tmp_path / "vendor")
    (tmp_path / "d3.tgz").write_bytes(b"something else")
    with pytest.raises(OSError, match="pinned checksum"):
        libraries._unpack(libraries.LIBRARIES[0], tmp_path / "d3.tgz")
    assert not libraries.installed()


def test_a_cut_dump_with_next_to_nothing_still_gives_a_page(tmp_path):
    assert "cut short" in report.render(load(HandmadeHeap(), tmp_path, complete=False))


def test_control_characters_and_surrogates_are_spelled_out(tmp_path):
    page = report.render(load(showcase(name="a\x1b[2J\u202e\udc80"), tmp_path))
    assert r"<code>a\x1b[2J\u202e\udc80</code>" in page
    assert not re.search("[\x1b\u202e\udc80]", page)


def test_the_flame_graph_is_bounded_and_loses_no_bytes():
    frames = [Frame(f"<function_{n}>" * 9, f"/srv/{n}.py", n) for n in range(30_000)]
    sites = [charts.FlameSite(frames[n : n + 20], (n, 1, 2 * n)) for n in range(30_000)]
    data = charts.flame_data([sites], lambda frame: True)
    assert len(json.dumps(data).replace("<", "\\u003c")) < 2_500_000
    assert [sum(column) for column in zip(*data["scopes"][0], strict=True)][1:] == [
        sum(column) for column in zip(*(site.values for site in sites), strict=True)
    ]


def test_a_long_timeline_keeps_its_spike(tmp_path):
    heap = HandmadeHeap()
    for n in range(9000):
        heap.row("timeline", time_ns=START_NS + n * 10**6, rss_bytes=900 * MIB if n == 4321 else MIB)
    data = charts.timeline_data(load(heap, tmp_path).report(), [])
    assert len(data["rss"]) < 2100
    assert (max(data["rss"]), data["seconds"][-1]) == (900 * MIB, 60)


def test_a_shared_object_is_under_its_dominator_and_small_ones_share_a_row():
    heap = HandmadeHeap()
    module = heap.root(heap.add("module", 0, name="app"), "app")
    left, right = (heap.edge(module, heap.add("list", 0), name=name) for name in ("left", "right"))
    heap.edge(right, heap.edge(left, heap.add("bytes", 900_000)))
    for _ in range(1000):
        heap.edge(heap.edge(left, heap.add("Row", 40)), heap.add("str", 60))

    def plain(node):
        return {(child["name"], child["retained_bytes"]): plain(child) for child in node["children"]}

    rows = {("1,000 Row", 100_000): {("1,000 str", 60_000): {}}}
    assert plain(dominator_tree(FileAnalysis(heap.contents()).tree)) == {
        ("module app", 1_000_000): {("bytes", 900_000): {}, (".left (list)", 100_000): rows}
    }


@pytest.mark.parametrize(("request_bytes", "leads"), [(1000, False), (900 * MIB, True)])
def test_a_failed_request_comes_before_the_suspects_only_if_it_is_large(tmp_path, request_bytes, leads):
    heap = showcase(reason="memory_error")
    heap.maps["failed_request"] = {"bytes": request_bytes, "stack": heap.stack(("grab", "/srv/app.py", 5))}
    page = report.render(load(heap, tmp_path))
    assert (page.index("in grab") < page.index("is kept alive by")) == leads


def test_the_page_draws_the_conclusions_of_the_text(tmp_path):
    heap = showcase(reason="exit")
    heap.row("timeline", time_ns=START_NS + 10**9 + 1, rss_bytes=900 * MIB)
    dump = load(heap, tmp_path)
    story, words = story_of(account_of(dump)), re.sub("<.*?>", "", report.render(dump))
    assert "peaked near 900 MiB" in story.headline and "who held the peak" in story.conclusions[0]
    for sentence in (*story.conclusions, *(each.growth[1] for each in story.suspects if each.growth)):
        assert sentence.replace("`", "") in words


def rows_of(page, start, end):
    """The size and the label of each row of a tree."""
    tree = page[page.index(start) : page.index(end)]
    rows = re.findall(r'class="amount">(.*?)</span>.*?class="label[^>]*>(.*?)</(?:summary|div)>', tree)
    return [(amount, re.sub("<.*?>", "", label)) for amount, label in rows]


def test_the_trees_say_where_they_stop(tmp_path):
    heap = HandmadeHeap()
    module = holder = heap.root(heap.add("module", 0, name="app"), "app")
    for number in range(70):
        holder = heap.edge(holder, heap.add(f"Level{number}", 0), name=f"level{number}")
    heap.edge(holder, heap.add("bytes", 20 * MIB))
    for number in range(100):
        heap.edge(module, heap.add(f"Wide{number}", MIB), name=f"wide{number}")
    page = report.render(load(heap, tmp_path))
    by_path = rows_of(page, 'id="owners"', 'id="dominators"')
    assert {("76 MiB", "(76 more objects, not shown)"), ("", "(1 more row, not shown)")} < set(by_path)
    dominators = rows_of(page, 'id="dominators"', 'id="types"')
    assert [row for row in dominators if "not shown" in row[1]] == [
        ("20 MiB", "(1 object, not shown)"),
        ("21 MiB", "(21 more objects, not shown)"),
    ]


def test_names_and_counts_are_not_mistaken_for_others(tmp_path):
    heap = HandmadeHeap()
    items = heap.edge(heap.root(heap.add("module", name="app"), "app"), heap.add("list"), name="ITEMS")
    for module in ("billing", "shipping") * 60:
        item = heap.edge(items, heap.add("Item", 100_000, module=module), EdgeKind.ITEM)
        heap.edge(item, heap.add("bytes", 100_000), name="body")
    page = report.render(load(heap, tmp_path))
    for start, end in pairwise(('id="top"', 'id="owners"', 'id="dominators"', 'id="types"', "</main>")):
        text = re.sub("<.*?>", "", page[page.index(start) : page.index(end)])
        assert "billing.Item" in text and "shipping.Item" in text, start
        assert not re.search(r"\d bytes(?! object)|`", text)
    assert "120 bytes objects" in page and "<code>hprof why</code>" in page


def test_a_filter_is_named(tmp_path):
    assert "The filter (file app.py)" in report.render(load(showcase(), tmp_path).filtered(file="app.py"))


def test_the_end_is_the_last_mark_though_a_dump_came_after_the_last_heartbeat(tmp_path):
    life = Life(
        0, 10, "growing", (40, 0), ("config", 1.02), "kill", True, {21: ("near_limit", 1000)}, 1000, False
    )
    life.write(tmp_path, None)
    marks = story_of(account_of(hprof.load(tmp_path))).marks
    assert [mark.is_fatal for mark in marks][-2:] == [False, True]
    assert [mark.time_ns for mark in marks] == sorted(mark.time_ns for mark in marks)


def test_the_holders_of_each_type_are_those_that_why_gives(tmp_path):
    program = """
        import hprof
        class Node:
            def __init__(self, next=None):
                self.next, self.data = next, bytearray(1000)
        LISTS = {name: [Node() for _ in range(500)] for name in range(4)}
        CHAIN = None
        for _ in range(1000):
            CHAIN = Node(CHAIN)
        ONE = Node()
        hprof.snapshot("a.hpdump")
    """
    running.python(tmp_path, program)
    dump = hprof.load(tmp_path / "a.hpdump")
    account = account_of(dump)
    [found] = type_holders(account.analysis.tree, [("Node", "__main__")], account.profile.sample_rows())
    expected = [
        (each["kind"], each["path"], each["count"], each["retained_bytes"]) for each in dump.why("Node")
    ]
    assert [each.objects for each in found.holders] == [2000, 1, 999]
    assert (found.holders, found.other_paths) == (expected[:3], 1)

"""The tree of owners on generated graphs, against plain algorithms."""

import heapq

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from handmade import HandmadeHeap
from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.account.process_account import ProcessAccount
from hprof.dumpfile.schema import EdgeKind
from hprof.report import data, diff_data
from hprof.report.answers import why_data
from hprof.report.diff_text import render_diff
from hprof.report.story import story_of
from hprof.report.text import render

KINDS = [*range(12), EdgeKind.ITEM | EdgeKind.UNSEEN, EdgeKind.LOCAL | EdgeKind.BORROWED]
NAMES = ["", "next", "_private", "__dict__"]
TYPES = [("dict", "builtins"), ("Node", "__main__"), ("Frame", "library"), ("(thread)", ""), ("(frame)", "")]


@st.composite
def heaps(draw):
    heap = HandmadeHeap()
    kinds = st.tuples(st.sampled_from(TYPES), st.sampled_from([16, 1 << 20, 8 << 20]))
    nodes = [
        heap.add(name, size, module=module)
        for (name, module), size in draw(st.lists(kinds, min_size=1, max_size=30))
    ]
    node = st.sampled_from(nodes)
    for source, target, kind, name in draw(
        st.lists(st.tuples(node, node, st.sampled_from(KINDS), st.sampled_from(NAMES)), max_size=60)
    ):
        heap.edge(source, target, kind, name)
    for root, kind in draw(st.lists(st.tuples(node, st.integers(0, 3)), max_size=3)):
        heap.root(root, "__main__", kind)
    return heap


@settings(max_examples=60, deadline=None)
@given(heaps(), st.randoms())
def test_paths_are_the_cheapest(heap, random):
    graph = heap.graph()
    cost = np.array([random.choice([0, 1, 4, 200, 255]) for _ in range(graph.edge_count)], np.uint8)
    parent_edge = graph.cheapest_paths(cost, graph.reach, graph.entries)
    price, waiting = {}, [(0, node) for node in sorted([0, *graph.entries.tolist()])]
    while waiting:
        paid, node = heapq.heappop(waiting)
        if node in price:
            continue
        price[node] = paid
        for edge in range(graph.first_edge[node], graph.first_edge[node + 1]):
            target = int(graph.edge_target[edge])
            if graph.edge_kind[edge] != EdgeKind.WEAK and graph.reach[target] == graph.reach[node]:
                heapq.heappush(waiting, (paid + int(cost[edge]), target))
    assert price == {
        node: sum(cost[graph.path(node, parent_edge)].tolist()) for node in range(graph.node_count)
    }


@settings(max_examples=60, deadline=None)
@given(heaps(), heaps())
def test_every_byte_has_one_owner_and_every_question_an_answer(heap, other):
    analysis, old = FileAnalysis(heap.contents()), FileAnalysis(other.contents())
    total = int(analysis.graph.size[:].sum())
    assert analysis.tree.bytes[0] == total
    assert analysis.tree.group[1:].all()
    account = ProcessAccount(analysis, analysis.profile)
    report = data.build(account)
    assert sum(suspect["retained_bytes"] for suspect in report["suspects"]) <= total
    assert render(story_of(account)).startswith("hprof: ")
    for what in ("dict", "Node", *analysis.graph.address[1:4].tolist()):
        assert all(holding["path"] for holding in why_data.build(account, what))
    assert render_diff(diff_data.build(ProcessAccount(old, old.profile), account)).startswith("hprof: ")

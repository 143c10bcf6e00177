"""Guessed references and the cuts of hidden cycles on generated graphs, against a model of the collector."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dumps import in_degree
from handmade import HandmadeHeap
from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.account.process_account import ProcessAccount
from hprof.analysis.owners.garbage import HIDDEN_CYCLE
from hprof.dumpfile.schema import EdgeKind
from hprof.report.story import story_of
from hprof.report.text import render

TYPES = [("Node", "__main__"), ("Other", "__main__"), ("Holder", "library")]
KINDS = [EdgeKind.ATTRIBUTE, EdgeKind.ATTRIBUTE, EdgeKind.ITEM | EdgeKind.UNSEEN]


@st.composite
def heaps(draw, **columns):
    heap, counts = HandmadeHeap(), st.fixed_dictionaries({}, optional=columns)
    types = draw(st.lists(st.sampled_from(TYPES), min_size=1, max_size=12))
    nodes = [heap.add(name, 4 << 20, module=module, **draw(counts)) for name, module in types]
    node = st.sampled_from(nodes)
    edges = st.tuples(node, node, st.sampled_from(KINDS), st.sampled_from(["left", "right"]))
    for edge in draw(st.lists(edges, max_size=24)):
        heap.edge(*edge)
    return heap, nodes


def survivors(edges):
    """Collects until nothing changes. Whatever a hidden reference leads to seems held from outside."""
    alive = {target for _, target, *_ in edges}
    while True:
        kept = {target for source, target, kind, _ in edges if kind & EdgeKind.UNSEEN and source in alive}
        while more := {target for source, target, *_ in edges if source in kept} - kept:
            kept |= more
        if kept == alive:
            return alive
        alive = kept


def edges_of(graph):
    columns = graph.edge_source(np.arange(graph.edge_count)), *graph.arrays[1:], graph.edge_name
    return list(zip(*(column.tolist() for column in columns), strict=True))


@settings(max_examples=80, deadline=None)
@given(heaps())
def test_the_cuts_free_what_their_suspect_has(generated):
    tree = FileAnalysis(generated[0].contents()).tree
    graph, edges = tree.graph, edges_of(tree.graph)
    assert set(np.flatnonzero(tree.reach >= HIDDEN_CYCLE)) == survivors(edges)
    assert tree.group[1:].all()

    def change(source, kind, name):
        return graph.type[source], kind, name * (kind == EdgeKind.ATTRIBUTE)

    for reach, (ring, cuts) in tree.cycles.items():
        assert [link.target for link in ring] == [link.source for link in [*ring[1:], ring[0]]]
        if cuts:
            changes = {change(link.source, *edges[link.edge][2:]) for link in cuts}
            left = [each for each in edges if change(each[0], *each[2:]) not in changes]
            left = [each for each in left if tree.reach[each[0]] >= reach]  # the earlier kinds are cut too
            assert not survivors(left) & set(np.flatnonzero(tree.reach == reach))


@settings(max_examples=40, deadline=None)
@given(heaps(refcount=st.integers(1, 3)), st.data())
def test_guesses_never_explain_more_than_the_counts(generated, data):
    heap, nodes = generated
    heap.root(nodes[0], "__main__")
    before = heap.graph()
    number, address = st.sampled_from([0, 1, 2**62]), st.sampled_from([*nodes, 0, 2**63])
    row = dict.fromkeys(["route", "depth", "doubt", "library"], number) | {
        "object": address,
        "target": address,
    }
    for guess in data.draw(st.lists(st.fixed_dictionaries(row), max_size=12)):
        heap.row("hidden", place=guess["target"] + 8 * data.draw(st.integers(0, 2)), **guess)
    analysis = FileAnalysis(heap.contents())
    graph = analysis.graph
    assert [each for each in edges_of(graph) if not each[2] & EdgeKind.FOUND] == edges_of(before)
    explained = in_degree(graph) != in_degree(before)
    assert (in_degree(graph) == graph.refcount[:])[explained].all()
    assert render(story_of(ProcessAccount(analysis, analysis.profile))).startswith("hprof: ")

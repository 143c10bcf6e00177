"""The graph kernels against naive algorithms."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dumps import shortest_paths
from handmade import HandmadeHeap
from hprof.analysis.graph.graph import Graph, Reach
from hprof.analysis.graph.trees import outermost, preorder, subtree_sums
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.schema import EdgeKind

examples = settings(max_examples=100, deadline=None, derandomize=True, database=None)


@st.composite
def heaps(draw):
    """Nodes from 1, edges as (source, target, weak), roots, and nodes that C code holds."""
    count = draw(st.integers(1, 24))
    node = st.integers(1, count)
    edge = st.tuples(node, node, st.sampled_from([False, False, False, True]))
    edges = draw(st.lists(edge, min_size=draw(st.integers(0, 2 * count)), max_size=3 * count))
    return count, edges, draw(st.sets(node, max_size=3)), draw(st.sets(node, max_size=3))


def build(count, edges, roots, held):
    heap = HandmadeHeap()
    for node in range(1, count + 1):
        heap.add(size=node, address=16 * node, **({"refcount": 1000} if node in held else {}))
    for source, target, weak in edges:
        heap.edge(16 * source, 16 * target, EdgeKind.WEAK if weak else EdgeKind.ATTRIBUTE)
    for node in roots:
        heap.root(16 * node)
    return heap.graph()


def distances(edges, starts, without=None):
    found = dict.fromkeys(set(starts) - {without}, 0)
    queue = list(found)
    for node in queue:
        for source, target in edges:
            if source == node and target not in found and target != without:
                found[target] = found[node] + 1
                queue.append(target)
    return found


def retaining_edges(graph, edges):
    return [(a, b) for a, b, weak in edges if not weak and graph.reach[a] == graph.reach[b]]


def check_dominators(count, edges, roots, held):
    graph = build(count, edges, roots, held)
    strong, starts = retaining_edges(graph, edges), [*roots, *graph.entries]
    nodes = set(range(1, count + 1))
    freed_with = {node: nodes - set(distances(strong, starts, without=node)) for node in nodes}
    for node in nodes:
        above = [other for other in nodes - {node} if node in freed_with[other]]
        assert graph.dominator[node] == min(above, key=lambda other: len(freed_with[other]), default=0)
        assert graph.retained[node] == sum(freed_with[node])
    assert graph.retained[0] == sum(nodes)


@examples
@given(heaps())
def test_a_node_retains_what_its_removal_would_free(heap):
    check_dominators(*heap)


def test_dominators_of_deep_graphs_with_few_shortcuts():
    random = np.random.default_rng(1)
    for _ in range(25):
        edges = [(max(1, node - int(random.integers(1, 4))), node, False) for node in range(2, 41)]
        edges += [(a, b, False) for a, b in random.integers(1, 41, (random.integers(3, 25), 2)).tolist()]
        check_dominators(40, [edges[i] for i in random.permutation(len(edges))], {1}, set())


@examples
@given(heaps())
def test_reach_says_what_keeps_each_node_alive(heap):
    count, edges, roots, held = heap
    graph = build(*heap)
    strong = [(a, b) for a, b, weak in edges if not weak]
    rooted, alive = distances(strong, roots), distances(strong, roots | held)
    for node in range(1, count + 1):
        expected = Reach.ROOTED if node in rooted else Reach.UNROOTED if node in alive else Reach.GARBAGE
        assert graph.reach[node] == expected
    entries, inner = set(graph.entries.tolist()), retaining_edges(graph, edges)
    assert len(distances(inner, roots | entries)) == count
    for entry in entries:
        assert entry not in distances(inner, roots | entries - {entry})
        assert entry in held or graph.reach[entry] == Reach.GARBAGE


@examples
@given(heaps())
def test_paths_are_connected_and_shortest(heap):
    count, edges, roots, _ = heap
    graph = build(*heap)
    distance = distances(retaining_edges(graph, edges), [*roots, *graph.entries])
    for node in range(1, count + 1):
        path = graph.path(node, shortest_paths(graph))
        assert len(path) == distance[node] + (graph.reach[node] == Reach.ROOTED)
        steps = [*graph.edge_source(path), node]
        assert steps[0] == 0 or steps[0] in graph.entries
        assert graph.edge_target[path].tolist() == steps[1:]
        referrers = [a for a, b, _ in edges if b == node] + [0] * (node in roots)
        assert graph.edge_source(graph.referrers(node)).tolist() == sorted(referrers)


@examples
@given(
    st.lists(st.tuples(st.integers(0, 1000), st.integers(0, 2)), max_size=30),
    st.randoms(use_true_random=False),
)
def test_tree_kernels(nodes, random):
    names = [0, *random.sample(range(1, len(nodes) + 1), len(nodes))]
    parent, group = np.zeros(len(names), np.int32), np.zeros(len(names), np.uint8)
    for position, (pick, kind) in enumerate(nodes, 1):
        parent[names[position]], group[names[position]] = names[pick % position], kind

    def ancestors(node):
        return [parent[node], *ancestors(parent[node])] if node else []

    order, sizes = preorder(parent).tolist(), subtree_sums(parent, np.ones(len(names), np.uint8))
    for node in names:
        below = {other for other in names if node in [other, *ancestors(other)]}
        assert set(order[order.index(node) :][: sizes[node]]) == below
        assert outermost(parent, group)[node] == (group[node] not in group[ancestors(node)])


def graph_of(targets, counts):
    address = np.arange(1, len(counts) + 1, dtype=np.uint64) * 32
    tables = {
        "objects": {"address": address, "edges": counts, "size": np.full(len(counts), 1000)},
        "edges": {"target": targets * 32},
        "roots": {"address": [32]},
    }
    return Graph(Contents("made", True, {}, tables))


def test_a_linked_list_of_five_million_nodes():
    count = 5_000_000
    graph = graph_of(np.arange(2, count + 2), np.ones(count, np.int64))
    assert np.array_equal(graph.dominator[1:], np.arange(count))
    assert graph.retained[1] == 1000 * count > 2**32
    assert len(graph.path(count, shortest_paths(graph))) == count


def test_a_long_list_whose_items_are_also_held_elsewhere_is_not_quadratic():
    count = 300_000  # node 1 holds the head and then every item; each link holds the next link and an item
    links, items = np.arange(2, count + 2), np.arange(count + 2, 2 * count + 2)
    following = np.append(links[1:], links[0])
    targets = np.concatenate([links[:1], items, np.stack([following, items], 1).ravel()])
    graph = graph_of(targets, np.repeat([count + 1, 2, 0], [1, count, count]))
    assert (graph.dominator[items] == 1).all()
    assert np.array_equal(graph.dominator[links], links - 1)

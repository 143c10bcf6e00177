"""A kernel that is given wrong arrays raises an error or ends normally. Sanitizers see any stray access."""

import contextlib
import random

import numpy as np
import pytest

from hprof.native import _graph
from sample_heap import sample_heap

GRAPH = sample_heap().graph()
NODES, EDGES = GRAPH.node_count, GRAPH.edge_count
ARRAYS = (GRAPH.first_edge, GRAPH.edge_target, GRAPH.edge_kind)
ROOTS = (GRAPH.reach, GRAPH.entries)
OUT, COST = np.zeros(NODES, np.int32), np.ones(EDGES, np.uint8)
PARENT_EDGE = GRAPH.cheapest_paths(COST, *ROOTS)
TEXT = np.frombuffer(b"\1a\2bc", np.uint8)
CHUNKS = np.array([0, 2, 0, 0, 2, 2, 3, 2, 2, 3])
PARTS, TOTALS = np.arange(NODES, dtype=np.int32), np.zeros(2 * len(GRAPH.types), np.uint64)
ADDRESSES, KNOWN = GRAPH.address[:], _graph.addresses_new(1)
_graph.addresses_add(KNOWN, ADDRESSES)
_graph.addresses_rank(KNOWN)

CALLS = {
    "check": (TEXT, 1, 5),
    "check_addresses": (TEXT, 5),
    "decode": (TEXT, CHUNKS, 1, OUT[:4]),
    "decode picks": (TEXT, CHUNKS, np.array([0, 2, 4]), OUT[:3]),
    "addresses_place": (KNOWN, OUT, ADDRESSES, 1),
    "addresses_find": (KNOWN, OUT, ADDRESSES, OUT),
    "check_text": (TEXT, 2),
    "decode_text": (TEXT, 2),
    "claim": (ARRAYS, np.full(NODES, 255, np.uint8), 1, np.ones(NODES, np.uint8)),
    "explain_counts": (ARRAYS, np.ones(NODES, np.uint8), OUT),
    "mark_twigs": (ARRAYS, *ROOTS, np.zeros(NODES, np.uint8)),
    "tally": (OUT, GRAPH.type, GRAPH.flags, OUT, TOTALS[:1], GRAPH.same_type, 0, TOTALS),
    "crossings": ((0, 0, *ARRAYS[1:]), GRAPH.first_edge, PARENT_EDGE, PARTS, PARTS, GRAPH.edge_target),
    "cheapest_paths": (ARRAYS, *ROOTS, COST, OUT),
    "path_edges": (GRAPH.first_edge, PARENT_EDGE, 8, OUT),
    "dominators": (ARRAYS, *ROOTS, lambda count: np.zeros(count, np.int32), OUT),
    "subtree_sums": (GRAPH.dominator, OUT),
    "preorder": (GRAPH.dominator, OUT),
    "cheapest_tree": (GRAPH.edge_target[::-1].copy(), GRAPH.edge_target, COST.astype(np.uint16), OUT),
    "outermost": (GRAPH.dominator, GRAPH.type, len(GRAPH.types), np.zeros(NODES, np.uint8)),
    "group_paths": (
        *(ARRAYS, GRAPH.edge_name, GRAPH.type, *ROOTS, COST),
        *(PARENT_EDGE, OUT, np.zeros(3 * NODES, np.uint64)),
    ),
}


def varied(value, rng, chance):
    if isinstance(value, tuple):
        return tuple(varied(each, rng, chance) for each in value)
    if value is KNOWN:
        return rng.choice([None, _graph.addresses_new(1)]) if rng.random() < chance else value
    if callable(value):
        return (
            rng.choice([None, bytearray, lambda count: value(count - 1)]) if rng.random() < chance else value
        )
    odd = [-(2**31), -2, -1, 0, 1, 2, NODES - 1, NODES, EDGES, 254, 255, 2**20]
    if isinstance(value, int):
        return rng.choice(odd) if rng.random() < chance else value
    value = value.copy()
    match rng.randrange(8) if rng.random() < chance else None:
        case 0:
            return value[: rng.randrange(len(value))].copy()
        case 1:
            return rng.choice([value.astype(np.uint64), value[::-1], value.tobytes(), None])
        case 2:
            return np.array(rng.choices(value, k=len(value)))
        case int():
            value[rng.randrange(len(value))] = np.array(rng.choice(odd)).astype(value.dtype)
    return value


@pytest.mark.parametrize("name", CALLS)
def test_wrong_arrays(name):
    kernel, rng, accepted = getattr(_graph, name.split()[0]), random.Random(name), 0
    kernel(*varied(CALLS[name], rng, 0))
    for _ in range(1000):
        with contextlib.suppress(ValueError, TypeError, BufferError, OverflowError, MemoryError):
            kernel(*varied(CALLS[name], rng, 0.25))
            accepted += 1
    assert 0 < accepted < 1000

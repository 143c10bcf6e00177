"""Every reference is an edge, once, and has the name that the program uses."""

import asyncio
import collections
import contextvars
import datetime
import functools
import gc
import json
import queue
import threading
import types
import weakref

import numpy as np
import pytest

from dumps import Seen, in_degree, look
from hprof.analysis.graph.graph import Reach
from hprof.dumpfile.schema import EdgeKind, ObjectFlag
from running import python

VARIABLE = contextvars.ContextVar("current_user")
HELD_BY_MODULE = []


class Payload:
    pass


class Owner:
    shared = Payload()

    def __init__(self, payload):
        self.payload = payload


class Slotted:
    __slots__ = ("payload",)


def test_edges_are_a_superset_of_get_referents_and_never_exceed_refcounts(tmp_path):
    source = """
        import asyncio, collections, decimal, email.parser, gc, json, logging, sqlite3, sys, unittest
        import hprof

        class Ordered(collections.OrderedDict):
            pass

        def fail(argument):
            raise ValueError(argument)

        try:
            fail([])
        except ValueError as error:
            kept = [error, Ordered(a=[], b=[]), collections.Counter({(1, 2): 3}), sys.float_info, iter([[]])]
        hprof.snapshot("warm.hpdump")
        gc.collect()
        gc.disable()
        objects = gc.get_objects()
        look = lambda: {id(each): sorted(map(id, gc.get_referents(each))) for each in objects}
        before = look()
        hprof.snapshot("heap.hpdump")
        after = look()
        print(json.dumps([item for item in before.items() if after[item[0]] == item[1]]))
    """
    referents = json.loads(python(tmp_path, source).stdout)
    seen = Seen(tmp_path / "heap.hpdump")
    graph = seen.graph
    assert len(referents) > 15_000
    targets, first = graph.address[graph.edge_target].tolist(), graph.first_edge.tolist()
    nodes = graph.index_of([address for address, _ in referents]).tolist()
    lacking = [
        seen.type_name(address)
        for (address, expected), node in zip(referents, nodes, strict=True)
        if not set(expected) <= set(targets[first[node] : first[node + 1]])
        and seen.type_name(address) != "(interned strings)"
    ]
    assert lacking == []
    is_counted = graph.flags & (ObjectFlag.IMMORTAL | ObjectFlag.SYNTHETIC) == 0
    too_many = np.flatnonzero(is_counted & (in_degree(graph) > graph.refcount[:]))
    assert [(graph.types[graph.type[node]].name, graph.text(graph.name[node])) for node in too_many] == []
    counters = seen.contents.maps["counters"]
    assert counters["walk.crashed_objects"] == counters["walk.unreadable_objects"] == 0


def slotted(payload):
    owner = Slotted()
    owner.payload = payload
    return owner


def with_dict(payload):
    owner = Owner(payload)
    owner.__dict__ = dict(vars(owner))
    return owner


def cached(payload, maxsize=None):
    function = functools.lru_cache(maxsize)(lambda key: None)
    function(payload)
    return function


def suspended(payload):
    def generate(request_body):
        yield

    generator = generate(payload)
    next(generator)
    return generator


def raised(payload):
    def handle(request_body):
        raise ValueError

    try:
        handle(payload)
    except ValueError as error:
        del payload
        return error


def per_thread(payload):
    local = threading.local()
    local.payload = payload
    return local


def in_context(payload):
    context = contextvars.Context()
    context.run(VARIABLE.set, payload)
    return context


def queued(payload):
    waiting = queue.SimpleQueue()
    waiting.put(payload)
    return waiting


def with_result(payload):
    loop = asyncio.new_event_loop()
    future = loop.create_future()
    future.set_result(payload)
    loop.close()
    return future


def in_array(payload):
    array = np.empty(3, object)
    array[2] = payload
    return array[:1]


# Each holds its argument, and the names given are on the way to it.
HOLDERS = {
    "attribute": (Owner, ["payload"]),
    "attribute in a dict": (with_dict, ["__dict__", "payload"]),
    "namespace": (lambda payload: types.SimpleNamespace(payload=payload), ["__dict__", "payload"]),
    "slot": (slotted, ["payload"]),
    "list": (lambda payload: [0, payload], [1]),
    "tuple": (lambda payload: (0, 0, payload), [2]),
    "deque": (lambda payload: collections.deque([0] * 100 + [payload]), [100]),
    "closure": (lambda payload: lambda: payload, ["payload", "cell_contents"]),
    "default": (lambda payload: lambda argument=payload: None, ["__defaults__", 0]),
    "method": (lambda payload: types.MethodType(print, payload), ["__self__"]),
    "partial": (lambda payload: functools.partial(print, payload), ["args", 0]),
    "lru_cache": (cached, ["cache", 0]),
    "generator": (suspended, ["request_body"]),
    "traceback": (raised, ["__traceback__", "tb_next", "tb_frame", "request_body"]),
    "thread-local": (per_thread, ["payload"]),
    "context variable": (in_context, ["variables", "current_user"]),
    "queue": (queued, []),
    "future": (with_result, ["_result"]),
    "NumPy view of objects": (in_array, ["base", 2]),
}


@pytest.fixture(scope="module")
def held(tmp_path_factory):
    holders, payloads = {}, {}
    for name, (hold, _) in HOLDERS.items():
        payload = Payload()
        holders[name], payloads[name] = hold(payload), id(payload)
    del payload
    return look(tmp_path_factory.mktemp("edges")), holders, payloads


@pytest.mark.parametrize("name", HOLDERS)
def test_the_way_to_what_is_held_has_names(held, name):
    seen, holders, payloads = held
    way = seen.way(id(holders[name]), payloads[name])
    assert [step for step in way if step in HOLDERS[name][1]] == HOLDERS[name][1], way


def test_globals_and_class_attributes_have_their_kinds(held):
    seen = held[0]
    assert (EdgeKind.GLOBAL, "HELD_BY_MODULE", id(HELD_BY_MODULE), False) in seen.edges(id(globals()))
    (namespace,) = [edge.target for edge in seen.edges(id(Owner)) if edge.name == "__dict__"]
    assert (EdgeKind.ATTRIBUTE, "shared", id(Owner.shared), False) in seen.edges(namespace)
    assert (seen.name(id(Owner)), seen.name(id(slotted))) == ("Owner", "slotted")


def test_what_the_collector_does_not_report_is_there(tmp_path):
    key, zone = "".join(["a ", "key"]), datetime.timezone(datetime.timedelta(hours=3))
    table, moment = {key: 1.5}, datetime.datetime(2020, 1, 1, tzinfo=zone)
    code = compile("'only in the code'", "<test>", "eval")
    seen = look(tmp_path)
    assert (EdgeKind.KEY, "", id(key), False) in seen.edges(id(table))
    assert seen.way(id(code), id(code.co_consts[0])) == ["co_consts", 0]
    assert (EdgeKind.SLOT, "tzinfo", id(zone), True) in seen.edges(id(moment))


def test_a_task_leads_to_its_coroutines_locals(tmp_path):
    async def serve(request_body):
        await asyncio.Event().wait()

    async def main():
        payload = Payload()
        task = asyncio.create_task(serve(payload))
        await asyncio.sleep(0)
        return look(tmp_path).way(id(task), id(payload))

    assert asyncio.run(main()) == ["_coro", "request_body"]


def test_weak_references_retain_nothing_and_garbage_is_told_apart(tmp_path):
    gc.disable()
    try:
        cycle = Owner(None)
        cycle.payload = [cycle, "".join(["its ", "text"])]
        reference, addresses = weakref.ref(cycle), [id(cycle), id(cycle.payload), id(cycle.payload[1])]
        del cycle
        seen = look(tmp_path)
    finally:
        gc.enable()
    assert (EdgeKind.WEAK, "", addresses[0], False) in seen.edges(id(reference))
    assert [seen.column("reach", address) for address in addresses] == [Reach.GARBAGE] * 3


def test_frozen_objects_are_there_and_say_so(tmp_path):
    frozen = [[]]
    frozen.append(frozen)
    address = id(frozen)
    gc.freeze()
    try:
        del frozen
        later = [[]]
        seen = look(tmp_path)
    finally:
        gc.unfreeze()
    assert seen.column("flags", address) == ObjectFlag.TRACKED | ObjectFlag.FROZEN
    assert seen.column("flags", id(later)) == ObjectFlag.TRACKED


def test_a_container_wider_than_the_walks_stack_is_whole(tmp_path):
    wide = [kind((f"{kind} {n}", 0) for n in range(25_000)) for kind in (list, dict, set, collections.deque)]
    seen = look(tmp_path)
    texts = [id(item if kind is wide[1] else item[0]) for kind in wide for item in kind]
    assert (seen.graph.reach[seen.graph.index_of(texts)] == Reach.ROOTED).all()
    assert seen.graph.index_of(texts).all()
    assert len(np.unique(seen.graph.address[:])) == seen.graph.node_count

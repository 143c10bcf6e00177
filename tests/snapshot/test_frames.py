"""What running code holds: locals, value stacks, and objects in the middle of a collection."""

import functools
import gc
import sys
import threading
import time

import pytest

import hprof
from dumps import Seen, look
from hprof.analysis.graph.graph import Reach
from hprof.dumpfile.schema import EdgeKind
from running import python


class Payload:
    pass


def test_every_threads_locals_are_rooted_under_its_name(tmp_path):
    addresses, ready, done = [], threading.Event(), threading.Event()

    def work():
        only_here = Payload()
        addresses.append(id(only_here))
        ready.set()
        done.wait()

    thread = threading.Thread(target=work, name="the worker")
    thread.start()
    try:
        ready.wait()
        seen = look(tmp_path)
    finally:
        done.set()
        thread.join()
    root, frame, local = seen.path(addresses[0])
    assert (root.name, seen.type_name(frame.target)) == ("the worker", "(frame)")
    assert seen.name(frame.target).endswith("work")
    assert (local.kind, local.name) == (EdgeKind.LOCAL, "only_here")
    assert "the worker" in seen.contents.table("threads")["name"]


def in_list_comprehension(take):
    return [Payload() if number < 50 else take() for number in range(51)]


def in_dict_comprehension(take):
    return {number: Payload() if number < 50 else take() for number in range(51)}


def in_arguments(take):
    return max([Payload() for _ in range(50)], [], take(), key=bool)


def in_handler(take):
    for _ in range(1):
        try:
            raise KeyError
        except KeyError:
            with threading.Lock():
                max([Payload() for _ in range(50)], take(), key=bool)


def in_generator(take):
    def generate():
        yield [[Payload() for _ in range(50)], take()]

    return list(generate())


@pytest.mark.parametrize(
    "run", [in_list_comprehension, in_dict_comprehension, in_arguments, in_handler, in_generator]
)
def test_the_value_stack_of_a_frame_that_calls_c_is_seen(tmp_path, run):
    for _ in range(100):  # until the bytecode is specialized
        run(int)
    run(functools.partial(hprof.snapshot, tmp_path / "heap.hpdump"))
    seen = Seen(tmp_path / "heap.hpdump")
    payloads = [address for address in seen.instances("Payload") if seen.column("refcount", address) == 1]
    ways = [seen.path(address) for address in payloads if seen.column("reach", address) == Reach.ROOTED]
    assert sum(way[-2][:2] == (EdgeKind.LOCAL, "") for way in ways) == 50


def test_an_operand_that_is_already_freed_is_not_taken_for_an_object(tmp_path):
    source = """
        import hprof

        class Finalized:
            def __del__(self):
                hprof.snapshot("heap.hpdump")

        "".format(bytes(70_001), Finalized(), bytes(70_001))  # the call drops these in turn, from either end
    """
    python(tmp_path, source)
    seen = Seen(tmp_path / "heap.hpdump")
    assert (seen.graph.length[:] == 70_001).sum() <= 1
    assert seen.contents.maps["counters"]["walk.crashed_objects"] == 0


def test_the_value_stack_of_a_sleeping_thread_is_seen(tmp_path):
    lock, inside = threading.Lock(), []

    def work():
        return [[Payload() for _ in range(50)], inside.append(1), lock.acquire()]

    with lock:
        thread = threading.Thread(target=work, name="sleeper")
        thread.start()
        while not inside:
            time.sleep(0.001)
        seen = look(tmp_path)
    thread.join()
    assert sum(seen.path(address)[0].name == "sleeper" for address in seen.instances("Payload")) == 50


def test_a_slot_above_the_top_of_the_stack_holds_nothing(tmp_path):
    take = functools.partial(hprof.snapshot, tmp_path / "heap.hpdump")
    gc.disable()
    try:
        cycle = []
        cycle.append(cycle)
        address = id(cycle)
        assert sys.getsizeof((address, address, address, address, address, address, address, cycle))
        del cycle
        take()
    finally:
        gc.enable()
    assert Seen(tmp_path / "heap.hpdump").column("reach", address) == Reach.GARBAGE


@pytest.mark.parametrize(
    "trigger",
    [
        "first.trigger = Finalized()",
        "reference = weakref.ref(first, lambda _: hprof.snapshot('heap.hpdump'))",
    ],
    ids=["finalizer", "weakref callback"],
)
def test_a_dump_in_the_middle_of_a_collection_has_what_is_being_collected(tmp_path, trigger):
    source = f"""
        import gc, weakref, hprof

        class Doomed:
            def __init__(self):
                self.itself = self

        class Finalized:
            def __del__(self):
                hprof.snapshot("heap.hpdump")

        gc.disable()
        for _ in range(1000):
            Doomed()
        first = Doomed()
        {trigger}
        del first
        for _ in range(1000):
            Doomed()
        gc.collect()
    """
    python(tmp_path, source)
    assert len(Seen(tmp_path / "heap.hpdump").instances("Doomed")) == 2001


def test_a_busy_subinterpreter_is_paused_and_walked(tmp_path):
    source = """
        import os, sys, threading, hprof
        interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
        reading, writing = os.pipe()
        code = f'''if True:
            import os
            class Elsewhere: pass
            KEPT = [Elsewhere() for _ in range(1000)]
            os.write({writing}, b"ready")
            while not os.path.exists("heap.hpdump"):
                [str(number) for number in range(100)]
        '''
        other = interpreters.create()
        thread = threading.Thread(target=interpreters.run_string, args=(other, code))
        thread.start()
        os.read(reading, 5)
        hprof.snapshot("heap.hpdump")
        thread.join()
        os._exit(0)
    """
    python(tmp_path, source)
    seen = Seen(tmp_path / "heap.hpdump")
    assert [seen.path(address)[-2].name for address in seen.instances("Elsewhere")] == ["KEPT"] * 1000
    assert seen.contents.maps["process"]["consistent"]
    assert (seen.graph.reach == Reach.UNROOTED).sum() < 3000

"""The heap walk at full size, and on libraries that the default suite does not install."""

import json
import sys

from dumps import Seen
from running import python, report, run


def test_a_linked_list_of_five_million_nodes(tmp_path):
    source = """
        import gc, os, hprof
        gc.disable()

        class Link:
            __slots__ = ["next"]

        def build():
            head = None
            for _ in range(5_000_000):
                link = Link()
                link.next, head = head, link
            return head

        CHAIN = build()
        hprof.snapshot("heap.hpdump")
        os._exit(0)
    """
    python(tmp_path, source)
    found = report(tmp_path, "heap.hpdump")
    (links,) = [each for each in found["types"] if each["name"].endswith("Link")]
    assert (links["count"], links["shallow_bytes"]) == (5_000_000, 5_000_000 * 40)
    assert "CHAIN" in " ".join(found["suspects"][0]["path"])


def test_a_cython_class_names_its_public_fields(tmp_path):
    (tmp_path / "fast.pyx").write_text(
        "cdef class Session:\n"
        "    cdef int number\n"
        "    cdef public object pending\n"
        "    cdef readonly list history\n"
        "    cdef object unnamed\n"
        "    def __init__(self, *fields):\n"
        "        self.pending, self.history, self.unnamed = fields\n"
    )
    run([sys.executable, "-m", "Cython.Build.Cythonize", "-3", "-i", "fast.pyx"], tmp_path)
    source = """
        import json, fast, hprof
        fields = [[], [], []]
        session = fast.Session(*fields)
        hprof.snapshot("heap.hpdump")
        print(json.dumps([id(session), *map(id, fields)]))
    """
    session, *fields = json.loads(python(tmp_path, source).stdout)
    names = {edge.target: edge.name for edge in Seen(tmp_path / "heap.hpdump").edges(session)}
    assert [names[field] for field in fields] == ["pending", "history", ""]


def test_greenlets_that_are_switched_out_hold_their_locals(tmp_path):
    source = """
        import json, greenlet, hprof
        addresses = []

        def descend(depth):
            return descend(depth - 1) if depth else greenlet.getcurrent().parent.switch()

        def serve(depth):
            request_body = bytes(100_000)
            addresses.append(id(request_body))
            descend(depth)

        def main():
            of_main = bytes(100_000)
            addresses.append(id(of_main))
            greenlet.greenlet(hprof.snapshot).switch("heap.hpdump")

        WAITING = [greenlet.greenlet(serve) for _ in range(4)]  # the last is never started
        for each, depth in zip(WAITING, (0, 800, 0)):
            each.switch(depth)
        WAITING[2].switch()
        del each
        addresses.pop()
        main()
        print(json.dumps(addresses))
    """
    shallow, deep, of_main = json.loads(python(tmp_path, source).stdout)
    seen = Seen(tmp_path / "heap.hpdump")
    for index, address in enumerate((shallow, deep)):
        *_, waiting, item, local = seen.path(address)
        assert (waiting.name, item.name, local.name) == ("WAITING", index, "request_body")
        assert seen.name(item.target) == "serve"
    assert seen.path(of_main)[-1].name == "of_main"
    assert seen.contents.maps["counters"]["walk.crashed_objects"] == 0


def test_numpy_1_buffers_are_charged_once(tmp_path):
    """The default suite runs with NumPy 2."""
    source = """
        import json, sys, hprof
        hprof.start()
        hprof.snapshot("before.hpdump")
        assert "numpy" not in sys.modules
        import numpy as np

        base, texts = np.ones((100, 50, 2), np.int16), np.zeros(1000, "U25")
        objects = np.empty((2, 2), object)
        view, objects[1, 1], record = base[3:5].T, [], np.zeros(500, "i4,f8")[7]
        try:
            bytes(1 << 60)  # no Python runs for this dump, and NumPy came after the start
        except MemoryError:
            print(json.dumps([*map(id, (base, texts, objects, view, objects[1, 1], record))]))
    """
    done = python(tmp_path, source)
    base, texts, objects, view, item, record = json.loads(done.stdout)
    (path,) = tmp_path.glob("hprof-dumps/*.memory_error.hpdump")
    seen = Seen(path)
    sizes = [seen.column("size", array) - seen.column("size", view) for array in (base, texts, objects)]
    assert sizes == [20_000, 100_000, 32]
    assert (seen.way(view, base), seen.way(objects, item)) == (["base"], [3])
    assert seen.column("retained", record) > 6000

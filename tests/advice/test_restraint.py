"""Advice is given only where the change is the user's to make, and would save memory."""

import hprof
from builds import needs_untouched_bytes
from handmade import HandmadeHeap
from hprof.dumpfile.schema import EdgeKind
from running import hprof as run_hprof
from running import python, script

LIBRARY = """
    class Base:
        pass

    class Index:
        def __init__(self):
            self.rows = [{"a": 1, "b": 2} for _ in range(40_000)]

    class App:
        pass

    class Part:
        def __init__(self):
            self.hooks = set()

    TABLE = [n / 3 for n in range(200_000)]
"""
PROGRAM = """
    import json, sys, threading
    import hprof, library
    from library import TABLE

    class Derived(library.Base):
        def __init__(self):
            self.a = self.b = None

    class Layer(library.Part):
        pass

    INDEX, DERIVED = library.Index(), [Derived() for _ in range(120_000)]
    LAYERS = [Layer() for _ in range(25_000)]
    UNIQUE = [f"https://example.com/{'long/' * 30}{n:08}/{'tail/' * 10}" for n in range(30_000)]
    VERSIONS = [b"x" * 70_001 + bytes([n]) + b"x" * 30_000 for n in range(150)]
    WHOLE = b"y" * (6 << 20)
    HEAD = memoryview(WHOLE)[:10]
    FLOATS = [n / 3 for n in range(200_000)]
    SORTED = sorted(FLOATS, reverse=True)
    MIXED = [n / 3 if n % 50 else "none" for n in range(200_000)]
    BUFFER = [1.5] * 1000 + [None] * 800_000
    VARIED = [{sys.intern(f"key {n % 500}"): 1} for n in range(40_000)]
    GROWN = dict.fromkeys(range(87_400))
    app = library.App()
    app.rows = json.loads(json.dumps([{"a": 1, "b": 2}] * 50_000))

    def work():
        names = [str(n % 3) * 60 for n in range(80_000)]
        hprof.snapshot("heap.hpdump")

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert not any("advice" in name or "inspection" in name for name in sys.modules)
"""


def test_near_misses_and_a_librarys_own_data_get_none(tmp_path):
    (site := tmp_path / "site-packages").mkdir()
    script(site, LIBRARY, "library.py")
    # By default the sets would have ten samples, and now and then too few to tell that the library made them.
    settings = {"HPROF": 1, "HPROF_DUMP_AT_EXIT": "false", "HPROF_SAMPLING_INTERVAL": "64KiB"}
    python(tmp_path, PROGRAM, env={"PYTHONPATH": site, **settings})
    texts = [each["text"] for each in hprof.load(tmp_path / "heap.hpdump").report()["advice"] if each["path"]]
    assert sorted(text.partition(" have")[0] for text in texts) == [
        "The 50,000 dicts in app.rows[…]",
        "The 80,000 strings in names[…] in work()",
    ]


def test_what_main_held_when_memory_ran_out_gets_advice(tmp_path):
    source = """
        def main():
            rows = [str(n % 4) * 100 for n in range(100_000)]
            bytes(1 << 60)

        LITTLE = [str(n % 4) * 100 for n in range(10_000)]
        main()
    """
    done = run_hprof(tmp_path, "run", script(tmp_path, source), status=1)
    assert "Could save:  15 MiB: the 100,000 strings in rows[…] in main() have 4 values" in done.stderr
    assert "in LITTLE" not in done.stderr


def test_damaged_counts_are_no_fault_of_the_plugin(tmp_path, capfd):
    heap = HandmadeHeap()
    module = heap.root(heap.add("module", name="__main__"), "__main__")
    heap.edge(module, heap.add("str", size=8 << 20), EdgeKind.GLOBAL, "TEXT")
    for number in (0, 1, 2, 3, 2**40, 2**63 - 1):
        for node in (0, 1, 2, 2**62):
            heap.row("duplicates", node=node, bytes=number, value=number, twin=number, doubt=number % 3)
            heap.row("columns", node=node, name=number, rows=number, bytes=2**62, sampled=number, values=node)
            heap.row("arrays", object=module, base=number, base_bytes=2**62, bytes=node, storage=node)
    advice = hprof.load(heap.write(tmp_path / "heap.hpdump")).report()["advice"]
    assert all(each["saving_bytes"] <= heap.maps["process"]["rss_bytes"] for each in advice)
    assert capfd.readouterr().err == ""


@needs_untouched_bytes
def test_without_samples_a_buffer_may_be_untouched(tmp_path):
    source = """
        import hprof
        ZEROS, ONES = memoryview(bytes(256 << 20))[:5], memoryview(b"1" * (8 << 20))[:5]
        hprof.snapshot("heap.hpdump")
    """
    python(tmp_path, source)
    [piece] = hprof.load(tmp_path / "heap.hpdump").report()["advice"]
    assert "ONES" in piece["text"] and piece["text"].endswith("were never written to.")

"""The walk tells which strings and bytes have a copy, and nothing of what they are."""

import sys

import numpy as np
import pytest

from dumps import look
from hprof.dumpfile.read import read
from running import python


def test_twins_are_equal_and_stand_for_the_spare_bytes(tmp_path):
    """There are more bytes here than the table has room for at first, so its samples are thinned out."""
    letters = ("a", "é", "€", "🐍")
    thrice = [f"{letters[n % 4] * (n % 300)}{n}" for _ in range(3) for n in range(40_000)]
    once = [b"%d%s" % (n, b"." * (n % 400)) for n in range(40_000)]
    alike = [b"x" * 7001 + b"%03d" % n + b"x" * 3000 for n in range(200)]
    interned = [sys.intern(f"name {n} {'n' * 20_000}") for n in range(20)]
    copies = [text[:-1] + "n" for text in interned]
    by_id = {id(each): each for each in (*thrice, *once, *alike, *interned, *copies)}
    seen = look(tmp_path)
    table = seen.contents.table("duplicates")
    nodes, twins = (seen.graph.address[table[column]] for column in ("node", "twin"))
    values = {}
    for node, twin, value, doubt in zip(
        nodes.tolist(), twins.tolist(), table["value"], table["doubt"], strict=True
    ):
        if node in by_id and twin in by_id and not doubt:
            assert by_id[node] == by_id[twin] and node != twin
            assert values.setdefault(value, by_id[node]) == by_id[node]

    def spare(objects):
        return table["bytes"][np.isin(nodes, [id(each) for each in objects]) & (table["twin"] > 0)].sum()

    assert table.rows <= 4096 and table["bytes"].min() > 8192
    assert spare(thrice) == pytest.approx(sum(map(sys.getsizeof, thrice)) * 2 / 3, rel=0.15)
    assert spare(once) == spare(alike) == spare(interned) == spare(copies) == 0


def test_a_dump_with_no_room_for_the_counts_is_whole_without_them(tmp_path):
    """The graph leaves at most 64 KiB of the room, and the counts of so many samples ask for over 80."""
    source = """
        import os, resource, hprof
        profiler = hprof.start({"dump.at_exit": False})
        TEXTS = [b"%d" % (n % 9) * 8200 for n in range(3500)]
        profiler.snapshot(held=True).cancel()  # its imports make the heap larger
        whole, small = (profiler.snapshot(held=True) for _ in range(2))
        whole.write()
        whole.poll(wait=True)
        room = open(whole.path, "rb").read().index(b"\\x93\\xaaduplicates") + (70 << 10)
        small.write(max_bytes=room)
        small.poll(wait=True)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        print(whole.path, small.path, profiler.snapshot().path)
    """
    dumps = [read(tmp_path / path) for path in python(tmp_path, source).stdout.split()]
    assert [each.complete for each in dumps] == [True] * 3
    assert [each.table("duplicates").rows > 0 for each in dumps] == [True, False, False]

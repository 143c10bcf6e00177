"""What the mimalloc of free-threaded CPython keeps free is a suspect, with a remedy that works."""

import re

import pytest

import hprof
import running

MIB = 1 << 20
PROGRAM = """
    import sys, hprof
    hprof.start()
    KEPT = []

    def spare():
        return len([b"t" * (40_000 + number % 2) for number in range(3000)])

    def pinned():
        temporaries = [None] * 400_000
        if "preallocate" in sys.argv:
            KEPT.extend(b"k" * (200 + number % 2) for number in range(4000))
        for number in range(400_000):
            temporaries[number] = b"t" * (200 + number % 2)
            if number % 100 == 0 and "preallocate" not in sys.argv:
                KEPT.append(b"k" * (200 + number % 2))

    globals()[sys.argv[1]]()
    hprof.snapshot("heap.hpdump")
"""


def report_of(folder, *words, **variables):
    running.python(folder, PROGRAM, *words, env=variables)
    return hprof.load(folder / "heap.hpdump").report()


@pytest.mark.parametrize(("scene", "remedy"), [("spare", "mimalloc_purge_delay"), ("pinned", "preallocate")])
def test_it_is_named_and_the_remedy_saves_what_it_promises(tmp_path, scene, remedy):
    before = report_of(tmp_path, scene)
    [free] = [each for each in before["suspects"] if each["kind"] == "free"]
    assert (free["type"], free["sites"][0]["location"]["function"]) == ("Python's mimalloc", scene)
    assert ("KEPT (list)" in free["path"]) == (scene == "pinned")
    assert before["breakdown"]["free"] > 80 * MIB > 8 * MIB > before["breakdown"]["native"]
    [advice] = before["advice"]
    after = report_of(tmp_path, scene, remedy, **dict(re.findall(r"`([A-Z_]+)=(\w+)`", advice["text"])))
    saved = before["spaces"]["resident_bytes"] - after["spaces"]["resident_bytes"]
    assert (advice["kind"], advice["saving_bytes"]) == (remedy, pytest.approx(saved, rel=0.25))

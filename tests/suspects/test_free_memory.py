"""An allocator's free memory is a suspect in its right place, and each remedy does what it promises."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from builds import needs_objects_in_malloc
from handmade import HandmadeHeap
from hprof import load
from running import hprof

PROGRAM = Path(__file__).parent / "programs" / "fragments.py"
MIB = 1 << 20
EIGHT = pytest.approx(8.5, abs=0.5)  # the main thread's arena may have enough to count as well


class Run(NamedTuple):
    folder: Path
    rss_bytes: int
    text: str
    report: dict

    @property
    def kinds(self):
        return [suspect["kind"] for suspect in self.report["suspects"]]

    @property
    def free(self):
        [suspect] = [suspect for suspect in self.report["suspects"] if suspect["kind"] == "free"]
        return suspect

    @property
    def advice(self):
        """The program's small objects are all alike, which is beside the point here."""
        return {each["kind"]: each for each in self.report["advice"] if each["kind"] != "duplicates"}


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    @functools.cache
    def profile(*words):
        folder = tmp_path_factory.mktemp("free")
        done = hprof(folder, "run", PROGRAM, *words, status=3 if "limit" in words else 0)
        return Run(folder, int(done.stdout or 0), done.stderr, load(folder / "hprof-dumps").report())

    return profile


@pytest.mark.parametrize(
    ("scene", "allocator", "arenas", "function", "is_pinned", "remedies"),
    [
        ("arenas", "glibc's malloc", EIGHT, "export", True, {"malloc_arena_max", "malloc_trim"}),
        ("crowd", "glibc's malloc", EIGHT, "export", True, {"malloc_trim"}),
        ("tops", "glibc's malloc", EIGHT, "resize", False, {"malloc_arena_max", "malloc_trim_threshold"}),
        ("holes", "glibc's malloc", 1, "mix", True, {"malloc_trim"}),
        ("pools", "pymalloc", pytest.approx(50, abs=8), "mix", True, set()),
    ],
)
@needs_objects_in_malloc
def test_the_cause_is_named(profiled, scene, allocator, arenas, function, is_pinned, remedies):
    done = profiled(scene)
    free = done.free
    assert (free["type"], free["count"], free["when"], free["growth"]) == (allocator, arenas, "now", None)
    assert 45 * MIB < free["retained_bytes"] < 70 * MIB
    assert free["sites"][0]["location"]["function"].startswith(function)
    assert ("KEPT (list)" in free["path"]) == is_pinned
    assert done.advice.keys() == remedies | ({"preallocate"} if is_pinned else set())


@pytest.mark.parametrize(
    ("scene", "kind"),
    [
        ("arenas", "malloc_arena_max"),
        ("arenas", "malloc_trim"),
        ("tops", "malloc_arena_max"),
        ("tops", "malloc_trim_threshold"),
        ("holes", "malloc_trim"),
        ("holes", "preallocate"),
        ("pools", "preallocate"),
    ],
)
@needs_objects_in_malloc
def test_a_remedy_saves_what_it_promises(profiled, tmp_path, scene, kind):
    before = profiled(scene)
    advice = before.advice[kind]
    settings = dict(re.findall(r"`([A-Z_]+)=(\w+)`", advice["text"]))
    after = int(hprof(tmp_path, "run", PROGRAM, scene, kind, env=settings).stdout)
    assert before.rss_bytes - after == pytest.approx(advice["saving_bytes"], rel=0.25)
    assert load(tmp_path / "hprof-dumps").report()["breakdown"]["free"] < 16 * MIB


def test_it_goes_before_a_larger_table_that_was_built_at_start(profiled):
    free, table, *_ = profiled("arenas", "baseline").report["suspects"]
    assert (free["kind"], table["path"][1]) == ("free", "TABLE (bytearray)")


def test_a_far_smaller_leak_goes_before_it(profiled):
    leak, free, *_ = profiled("arenas", "leak").report["suspects"]
    assert (leak["path"][1], leak["growth"]["growing"], free["kind"]) == ("LEAKED (list)", True, "free")


@pytest.mark.parametrize("scene", ["crowd", "holes", "pools"])
def test_the_peak_that_it_is_left_from_goes_before_it(profiled, scene):
    done = profiled(scene)
    assert done.report["suspects"][0]["when"] == "peak"
    assert done.kinds.index("free") > 0


@needs_objects_in_malloc
def test_it_is_the_verdict_when_it_filled_the_memory(profiled):
    done = profiled("arenas", "limit")
    assert re.search(
        r"ran out .* [5-9]\d% of its memory was free, in \d+ arenas of glibc", done.report["verdict"]
    )
    assert (done.kinds[0], done.report["advice"][0]["kind"]) == ("free", "malloc_arena_max")
    assert [each["cause"] for each in done.report["deaths"]] == ["fragmentation in glibc's malloc"]


@needs_objects_in_malloc
def test_the_text_and_the_page_tell_it(profiled):
    done = profiled("arenas")
    hprof(done.folder, "report", "--html", "page.html")
    page = re.sub("<[^>]+>", " ", (done.folder / "page.html").read_text())
    for view in (done.text, page):
        words = " ".join(view.lower().split())
        assert f"is fragmentation: freed, but kept in {done.free['count']} arenas" in words
        assert re.search(r"left by \S*fragments.py:\d+ in export", words)
        assert re.search(r"pinned by module fragments → kept \(list\)", words)
        assert re.search(r"remedy start the program with `?malloc_arena_max=1.* saves about \d+ mib", words)


@pytest.mark.parametrize(
    "junk", [None, 7, "text", [[1, 2]], [["a", 1, 2], [-1, 1, 2, 3]], [{"allocator": []}]]
)
def test_a_dump_without_sound_details_still_has_the_suspect(tmp_path, junk):
    heap = HandmadeHeap(rss_bytes=100 * MIB)
    heap.root(heap.add("module", name="app"), "app")
    row = {"path": "malloc/main heap", "resident_bytes": 90 * MIB, "fragmentation_bytes": 60 * MIB}
    details = ("malloc_heaps", "malloc_pins", "pymalloc_pins", "sparse_arenas", "arrow_pools")
    heap.maps["spaces"] = {"rss_bytes": 100 * MIB, "measured": [row]} | dict.fromkeys(details, junk)
    report = load(heap.write(tmp_path / "app.hpdump")).report()
    [free] = report["suspects"]
    assert (free["kind"], free["retained_bytes"], free["count"], report["advice"]) == (
        "free",
        60 * MIB,
        0,
        [],
    )


@pytest.mark.parametrize(("module", "is_blamed"), [("shop", True), ("hprof_dump.peak", False)])
def test_the_profilers_objects_are_not_blamed(tmp_path, module, is_blamed):
    heap = HandmadeHeap(rss_bytes=100 * MIB)
    app, holder = heap.add("module", name="app"), heap.add("Holder", module=module)
    heap.root(app, "app")
    heap.edge(app, holder, name="holder")
    row = {"path": "malloc/main heap", "resident_bytes": 90 * MIB, "fragmentation_bytes": 60 * MIB}
    pins = [[holder, holder + 1, 60 * MIB]]
    heap.maps["spaces"] = {"rss_bytes": 100 * MIB, "measured": [row], "malloc_pins": pins}
    report = load(heap.write(tmp_path / "app.hpdump")).report()
    assert bool(report["suspects"][0]["path"]) == bool(report["advice"]) == is_blamed

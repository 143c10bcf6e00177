"""What a report says of memory that was gone by the end, and where that stands beside what was not."""

import sys
from pathlib import Path

import pytest

import hprof
import running
from builds import FREED_AT_ONCE
from handmade import START_NS, HandmadeHeap
from hprof.dumpfile import names
from hprof.dumpfile.schema import EdgeKind
from hprof.report import text
from hprof.report.dump import account_of
from hprof.report.html import report as page
from hprof.report.story import story_of

MIB, SECOND = 1 << 20, 10**9
RUN = "20300101-000000-00000000"
PEAKS = Path(__file__).parent / "programs/peaks.py"


def run(folder, *words, status=0, **variables):
    variables |= {"HPROF": 1, "HPROF_DUMP_AT_EXIT": True, **FREED_AT_ONCE}
    running.run([sys.executable, PEAKS, *words], folder, env=variables, status=status)
    return hprof.load(folder / "hprof-dumps")


def told(report):
    """Each suspect's `when`, its holder or else its function, and whether it grows."""
    return [
        (
            each["when"],
            each["path"][each["holder_step"]].split(" (")[0].split()[-1]
            if each["path"]
            else each["sites"][0]["location"]["function"],
            bool(each["growth"] and each["growth"]["growing"]),
        )
        for each in report["suspects"]
    ]


def test_a_spike_that_no_snapshot_caught_leads_a_larger_table_that_was_freed_too(tmp_path):
    dump = run(tmp_path, "spike_beside_a_local_table")
    report, story = dump.report(), story_of(account_of(dump))
    assert told(report) == [("peak", "pad_cells", False), ("peak", "table", False)]
    spike = report["suspects"][0]
    assert (spike["kind"], spike["pid"]) == ("allocated", report["process"]["pid"])
    assert spike["retained_bytes"] == pytest.approx(40 * MIB, rel=0.02)
    assert report["peak"]["rss_bytes"] > 88 * MIB and "peaked near" in report["verdict"]
    assert spike["summary"] in text.render(story, brief=True) and spike["summary"] in page.render(dump)
    assert told(dump.report(function="pad_cells")) == [("peak", "pad_cells", False)]
    assert told(dump.report(function="load_table")) == [("peak", "table", False)]
    assert told(dump.report(function="pad_cells", state="gc")) == []


def test_without_samples_the_dump_alone_tells_what_was_freed(tmp_path):
    report = run(tmp_path, "rows_beside_a_table", HPROF_SAMPLING_ENABLED=False).report()
    assert told(report) == [("peak", "rows", False), ("now", "TABLE", False)]


def test_what_a_process_died_with_comes_before_an_earlier_peak(tmp_path):
    report = run(tmp_path, "spike_then_killed", status=-9).report()
    (died_with, _, _), earlier = told(report)
    assert died_with == "now" and earlier == ("peak", "rows", False)
    assert "spike_then_killed" in report["suspects"][0]["sites"][0]["location"]["function"]
    assert report["peak"]["rss_bytes"] > 64 * MIB and "peaked" not in report["verdict"]


def leave(folder, life, dumps):
    """`life` has, for each list, its MiB, the seconds between which it filled, and when it was emptied."""

    def held(name, second):
        mebibytes, start, stop, freed = life[name]
        return int(mebibytes * min(max((second - start) / (stop - start), 0), 1)) * (second < freed)

    def live(second):
        return sum(held(name, second) for name in life) * MIB

    for at, reason in dumps.items():
        seconds = [n / 4 for n in range(4 * at + 1)]
        heap = HandmadeHeap(run=RUN, reason=reason, rss_bytes=live(at) + 20 * MIB, time_ns=when(at))
        heap.maps["sampling"] = {"interval": 1 << 19}
        module, top = heap.root(heap.add("module", name="app"), "app"), max(seconds, key=live)
        heap.maps["peak"] = {
            "time_ns": when(top),
            "rss_bytes": live(top) + 20 * MIB,
            "rss_time_ns": when(top),
        }
        for second in seconds:
            heap.row(
                "timeline", time_ns=when(second), rss_bytes=live(second) + 20 * MIB, live_bytes=live(second)
            )
        for line, (name, (mebibytes, start, stop, _)) in enumerate(life.items(), 1):
            stack = heap.stack((f"fill_{name}", "app.py", line))
            heap.site(stack, held(name, at) * MIB, live_count=held(name, at))
            newest = when(min(stop, top))
            heap.row("peak_sites", stack=stack, live_bytes=held(name, top) * MIB, newest_ns=newest)
            holder = heap.edge(module, heap.add("list", length=held(name, at)), EdgeKind.GLOBAL, name)
            for n in range(held(name, at)):
                item = heap.edge(holder, heap.add("bytes", MIB), EdgeKind.ITEM, n)
                heap.sample(stack, MIB, item, time_ns=when(start + (stop - start) * (n + 1) / mebibytes))
        heap.sample(heap.stack(("serve", "app.py", 99)), 100, time_ns=when(at))
        is_recorder = reason == "killed"
        heap.write(
            folder / (names.recorder_name(RUN, 412) if is_recorder else names.dump_name(RUN, 412, reason, at))
        )
    return hprof.load(folder).report()


def when(second):
    return START_NS + int(second * SECOND)


NEVER = 999
LIVES = {
    "what grew until shutdown leads the baseline that went with it": (
        {"table": (130, 0, 4, 59.9), "buffer": (30, 4, 60, 59.9)},
        {50: "peak", 60: "exit"},
        [("peak", "buffer", True), ("peak", "table", False)],
    ),
    "a table that was being built when the dump was taken is not growing": (
        {"table": (130, 0, 20, 59.9)},
        {20: "peak", 60: "exit"},
        [("peak", "table", False)],
    ),
    "nor is a cache that filled after the dump": (
        {"cache": (130, 0, 22, 59.9)},
        {20: "peak", 60: "exit"},
        [("peak", "cache", False)],
    ),
    "nor work that was over long before the end": (
        {"rows": (130, 0, 20, 21)},
        {20: "peak", 60: "exit"},
        [("peak", "rows", False)],
    ),
    "a leak leads an earlier peak": (
        {"rows": (400, 0, 4, 6), "leak": (40, 4, 60, NEVER)},
        {5: "peak", 60: "exit"},
        [("now", "leak", True), ("peak", "rows", False)],
    ),
    "a peak leads a larger table that is still there": (
        {"table": (200, 0, 4, NEVER), "rows": (100, 30, 31, 33)},
        {32: "peak", 60: "exit"},
        [("peak", "rows", False), ("now", "table", False)],
    ),
    "unless it is small beside it": (
        {"table": (200, 0, 4, NEVER), "rows": (30, 30, 31, 33)},
        {32: "peak", 60: "exit"},
        [("now", "table", False), ("peak", "rows", False)],
    ),
    "the owners of a lower peak are not put down to the highest": (
        {"first": (100, 0, 4, 6), "second": (300, 30, 31, 32)},
        {5: "peak", 60: "exit"},
        [("peak", "fill_second", False)],
    ),
    "a spike and a lower climb each have their owners": (
        {"rows": (300, 0, 2, 4), "buffer": (40, 4, 60, 59.9)},
        {3: "peak", 50: "peak", 60: "exit"},
        [("peak", "buffer", True), ("peak", "rows", False)],
    ),
    "a dump from early in the rise gives way to the line": (
        {"rows": (130, 0, 58, 59.9)},
        {10: "peak", 60: "exit"},
        [("peak", "fill_rows", False)],
    ),
    "a process that runs on is told of as it is now": (
        {"table": (50, 0, 2, NEVER), "rows": (300, 30, 31, 32)},
        {60: "manual"},
        [("now", "table", False), ("peak", "fill_rows", False)],
    ),
}


@pytest.mark.parametrize("story", LIVES)
def test_the_order_of_the_end_and_the_peak(tmp_path, story):
    life, dumps, expected = LIVES[story]
    assert told(leave(tmp_path, life, dumps)) == expected


def test_a_leak_that_began_after_the_only_dump_leads_at_a_death(tmp_path):
    life = {"table": (200, 0, 4, NEVER), "leak": (40, 6, 60, NEVER)}
    assert told(leave(tmp_path, life, {5: "peak", 60: "killed"})) == [
        ("now", "fill_leak", False),
        ("now", "table", False),
    ]


def test_the_types_and_lines_are_of_the_end_if_something_grows_there(tmp_path):
    life, dumps, _ = LIVES["a leak leads an earlier peak"]
    report = leave(tmp_path, life, dumps)
    assert report["reason"] == "exit" and report["sites"][0]["location"]["function"] == "fill_leak"
    assert report["peak"] == {"rss_bytes": 421 * MIB, "time_ns": when(5.5)}


@pytest.mark.parametrize(("highest", "words"), [(30, "It asked for 480 MiB, which"), (500, "It came near")])
def test_a_request_that_was_never_touched_did_not_come_near_the_limit(tmp_path, highest, words):
    for at, reason in enumerate(("near_limit", "exit"), 1):
        sizes = {"rss_bytes": 20 * MIB, "used_bytes": 20 * MIB, "limit_bytes": 512 * MIB}
        heap = HandmadeHeap(run=RUN, reason=reason, time_ns=when(at), limit_kind="config", **sizes)
        if reason == "exit":
            heap.maps["peak"] = {"rss_bytes": highest * MIB, "rss_time_ns": when(1)}
        else:
            heap.maps["failed_request"] = {"bytes": 480 * MIB}
        heap.write(tmp_path / names.dump_name(RUN, 412, reason, at))
    assert any(note.startswith(words) for note in hprof.load(tmp_path).report()["notes"])


def test_a_baseline_that_went_with_the_leak_takes_one_line_and_a_spike_does_not(tmp_path):
    def words(story):
        (folder := tmp_path / str(len(story))).mkdir()
        leave(folder, *LIVES[story][:2])
        return text.render(story_of(account_of(hprof.load(folder))), brief=True)

    leaking = words("what grew until shutdown leads the baseline that went with it")
    assert "Not growing: 130 MiB in app → table" in leaking and "None of this" not in leaking
    assert "None of this was growing." in words("nor is a cache that filled after the dump")
    assert "kept by    module app → rows" in words("a spike and a lower climb each have their owners")

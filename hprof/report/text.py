"""The report for a terminal."""

import os
import shlex
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hprof.report import layout, sentences
from hprof.report.formatting import counted, duration, rate, size
from hprof.report.layout import labelled, wrapped_path

Report = Mapping[str, Any]

_ROWS = 8


def render(report: Report, brief: bool = False) -> str:
    """`brief` gives only the verdict and the leading suspects, as `hprof run` prints them."""
    suspects = report["suspects"]
    if brief:
        leading = [
            each for each in suspects[1:3] if each["retained_bytes"] >= suspects[0]["retained_bytes"] / 4
        ]
        suspects = [*suspects[:1], *leading]
    sections = [
        [f"hprof: {report['verdict']}"],
        _failed_request(report),
        *(_suspect(suspect, report, brief) for suspect in suspects),
        [] if suspects else _nothing(report),
        _process_growth(report) if report["heap"] is None else [],
        [f"  Note: {note}" for note in report["notes"]],
        *(() if brief else (_sites(report), _types(report), _activity(report), _threads(report))),
        _processes(report, brief),
        _closing(report),
    ]
    return layout.finished(line for section in sections if section for line in (*section, "")).rstrip()


def _failed_request(report: Report) -> list[str]:
    if (request := report["failed_request"]) is None:
        return []
    process = report["process"]
    room = (process["limit_bytes"] or 0) - process.get("used_bytes", 0)
    has_fit = report["reason"] != "memory_error" and request["bytes"] < room
    outcome = "came near the limit" if has_fit else "did not fit"
    return [
        f"  The request that {outcome} was for {size(request['bytes'])}",
        *labelled("made by", [layout.place_and_source(request["location"])]),
    ]


def _suspect(suspect: Report, report: Report, brief: bool) -> list[str]:
    path, holder = suspect["path"], suspect["holder_step"] + 1
    lines = [f"  {suspect['summary']}"]
    if suspect["kind"] == "retained":
        lines += labelled("kept by", wrapped_path(path[:holder]))
        lines += labelled("holding", wrapped_path(path[holder:]))
    elif len(path) > 1:
        lines += labelled("holding", wrapped_path(path))
    for other in suspect["other_paths"][: 2 if brief else None]:
        lines += labelled("and by", wrapped_path(other))
    lines += labelled("made of", _made_of(suspect))
    lines += layout.allocated(suspect["sites"], 2 if brief else 3, native=suspect["kind"] == "native")
    return lines + _growth(suspect["growth"], report["process"])


def _growth(growth: Report | None, process: Report) -> list[str]:
    if growth is None:
        return []
    took = duration(growth["seconds"])
    if growth["growing"]:
        return labelled("growing", [f"{rate(growth['bytes_per_second'])} for {took}"])
    if not growth["bytes_per_second"]:
        return labelled("steady", [f"what is new takes the place of the old, within {took}"])
    since = (process.get("time_ns", growth["stop_ns"]) - growth["stop_ns"]) / 1e9
    return labelled("steady", [f"built in {took}, then no growth for {duration(since)}"])


def _made_of(suspect: Report) -> list[str]:
    """The types with the most bytes. A lone holder is left out, as is a lone type that the path has told."""
    types = [
        f"{each['count']:,} {each['name'].rpartition('<locals>.')[2]}"
        for each in layout.major_types(suspect)
        if each["count"] > 1 or each["name"] != suspect["type"]
    ]
    is_told = len(types) == 1 and any(types[0] in step for step in suspect["path"])
    is_told |= len(types) == len(suspect["path"]) == 1 and types[0].endswith(f" {suspect['type']}")
    return [", ".join(types[:4])] if types and not is_told else []


def _nothing(report: Report) -> list[str]:
    if report["failed_request"]:
        return ["  Nothing else stands out."]
    if report["heap"] is None and not report["sites"]:
        return ["  No allocations were recorded."]
    lead = "No" if sentences.fragmentation(report["breakdown"]) else "Nothing stands out: no"
    lines = [f"  {lead} one owner or line holds much of the memory."]
    peak = max((row["rss_bytes"] for row in report["timeline"]), default=0)
    if report["reason"] == "exit" and peak > max(2 * report["process"]["rss_bytes"], 64 << 20):
        lines.append(f"  It had {size(peak)} earlier: `hprof run --peak` shows what held that.")
    return lines


def _process_growth(report: Report) -> list[str]:
    """Without samples, only the timeline tells of growth."""
    rows = [(row["time_ns"], row["rss_bytes"]) for row in report["timeline"] if row["rss_bytes"]]
    if not rows:
        return []
    low, last = min(rss for _, rss in rows), rows[-1][1]
    start, first = next(row for row in reversed(rows) if row[1] <= low + (last - low) * 0.05)
    stop = next(time for time, rss in rows if time >= start and rss >= last - (last - low) * 0.02)
    if last - first < last / 4 or stop <= start:
        return []
    seconds = (stop - start) / 1e9
    return [
        f"  The process grew from {size(first)} by {rate((last - first) / seconds)} for {duration(seconds)}."
    ]


def _sites(report: Report) -> list[str]:
    lines = [line for line in layout.by_line(report["sites"])[:_ROWS] if line["live_bytes"]]
    rows = [
        (
            size(line["live_bytes"]),
            "".join(layout.estimate(line).partition("±")[1:]),
            layout.place_and_source(line["location"]) + ("    (native)" if line["native"] else ""),
        )
        for line in lines
    ]
    return ["  Lines with the most live memory", *layout.table(rows, 2)] if rows else []


def _types(report: Report) -> list[str]:
    if report["heap"] is None:
        return []
    largest = sorted(report["types"], key=lambda each: -each["shallow_bytes"])[:_ROWS]
    rows = [
        (size(each["shallow_bytes"]), size(each["retained_bytes"]), f"{each['count']:,}", each["name"])
        for each in largest
    ]
    heap = f"{counted(report['heap']['objects'], 'object')}, {size(report['heap']['bytes'])}"
    return [f"  Largest types ({heap})", *layout.table([("size", "retained", "count", "type"), *rows], 3)]


def _activity(report: Report) -> list[str]:
    grown: Counter[str] = Counter()
    seen: Counter[str] = Counter()
    for each in report["activity"]:
        if each["state"] != "waiting":
            line = layout.place_and_source(each["location"])
            grown[line] += each["grown_bytes"]
            seen[line] += each["samples"]
    lines = sorted(seen, key=lambda line: (-grown[line], -seen[line]))[:_ROWS]
    rows = [(size(grown[line]), f"{seen[line] / seen.total():.0%}", line) for line in lines]
    header = ("growth", "running", "line")
    return ["  What ran while memory grew", *layout.table([header, *rows], 2)] if rows else []


def _threads(report: Report) -> list[str]:
    """At an exit nothing runs any more."""
    threads = [thread for thread in report["threads"] if thread["stack"]]
    if not threads or report["reason"] == "exit":
        return []
    rows = [
        (thread["name"] or str(thread["thread_id"]), layout.place_and_source(thread["location"]))
        for thread in threads[:_ROWS]
    ]
    more = [f"    and {len(threads) - _ROWS} more"] if len(threads) > _ROWS else []
    return ["  Threads", *layout.table(rows, 0), *more]


def _processes(report: Report, brief: bool) -> list[str]:
    others = [each for each in report.get("processes", ()) if not each.get("reported")]
    most = 3 if brief else 2 * _ROWS
    rows = [
        (size(each["rss_bytes"]), f"pid {each['pid']}", each["program"], each["reason"].replace("_", " "))
        for each in others[:most]
    ]
    more = [f"    and {len(others) - most} more"] if len(others) > most else []
    if not rows:
        return []
    lines = ["  Other processes of this run (choose one with --pid)", *layout.table(rows, 1), *more]
    merged = [] if brief else layout.by_line(report["merged"]["sites"])[:_ROWS]
    sums = [(size(line["live_bytes"]), layout.place_and_source(line["location"])) for line in merged]
    heading = f"  Lines with the most live memory in all {len(others) + 1} processes"
    return [*lines, "", heading, *layout.table(sums, 1)] if sums else lines


def _closing(report: Report) -> list[str]:
    path = report.get("folder") or report["files"][0]
    with suppress(OSError):
        path = min(path, os.path.relpath(path), key=len)
    lines = (
        sentences.fragmentation(report["breakdown"]),
        sentences.where_it_is(report["breakdown"]),
        f"More: hprof report {shlex.quote(path)} --html report.html",
    )
    return [f"  {line}" for line in lines if line]

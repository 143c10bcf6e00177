"""The report for a terminal."""

import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from hprof.report import layout, sentences
from hprof.report.formatting import counted, size, type_names
from hprof.report.layout import labelled, wrapped_path
from hprof.report.story import Story, ToldSuspect

Report = Mapping[str, Any]

_ROWS = 8


def render(story: Story, brief: bool = False) -> str:
    """`brief` gives only the verdict and the leading suspects, as `hprof run` prints them."""
    report, in_full = story.report, _leading(story) if brief else story.suspects
    if in_full and not in_full[0].steady:
        in_full = [each for each in in_full if not each.steady]
    sections = [
        [f"hprof: {story.headline}"],
        _deaths(story, 3 if brief else 2 * _ROWS),
        _request(story),
        *(_suspect(each, brief) for each in in_full),
        _not_growing([each.steady for each in story.suspects if each.steady and each not in in_full]),
        _could_save(story),
        [f"  {sentence}" for sentence in (story.nothing, *story.conclusions) if sentence],
        [f"  Note: {note}" for note in story.notes],
        _processes(story, 4 if brief else 2 * _ROWS),
        *(() if brief else (_lines(story), _merged_lines(story))),
        *(() if brief else (_types(report), _activity(story), _threads(report))),
        _closing(report),
    ]
    return layout.finished(line for section in sections if section for line in (*section, "")).rstrip()


def _leading(story: Story) -> list[ToldSuspect]:
    """Neither a peak nor growth is left out for being small beside the other."""
    suspects = story.suspects
    least = suspects[0].data["retained_bytes"] / 4 if suspects else 0
    of_peak = next((each for each in suspects if each.data["when"] == "peak" and story.has_left_peak), None)
    growing = next((each for each in suspects if (each.data["growth"] or {}).get("growing")), None)
    return [
        each
        for rank, each in enumerate(suspects)
        if each.whose
        or each.data["kind"] == "copied"
        or each in (of_peak, growing)
        or (rank < 3 and each.data["retained_bytes"] >= least)
    ]


def _not_growing(holders: Sequence[str]) -> list[str]:
    label = "  Not growing: "
    return [f"{'' if number else label:{len(label)}}{text}" for number, text in enumerate(holders)]


def _could_save(story: Story) -> list[str]:
    label, lines = "  Could save:  ", []
    for saving in (each for each in story.savings if each.is_told):
        lines += layout.paragraph(saving.title, len(label)) + layout.paragraph(saving.change, len(label) + 2)
    return [label + lines[0].lstrip(), *lines[1:]] if lines else []


def _deaths(story: Story, most: int) -> list[str]:
    if story.deaths_title is None:
        return []
    lines, width = [f"  {story.deaths_title}"], len(f"{max(row.count for row in story.deaths):,}")
    for row in story.deaths[:most]:
        lines += [f"    {row.count:{width},}  {row.cause}"] * (len(story.deaths) > 1)
        lines += layout.paragraph(row.detail, 4 + (width + 2) * (len(story.deaths) > 1))
    return lines + _more(story.deaths, most)


def _more(rows: Sequence[object], most: int) -> list[str]:
    return [f"    and {len(rows) - most:,} more"] if len(rows) > most else []


def _request(story: Story) -> list[str]:
    if (request := story.request) is None:
        return []
    return [f"  {request.title}", *labelled("made by", [layout.place_and_source(request.data["location"])])]


def _suspect(told: ToldSuspect, brief: bool) -> list[str]:
    suspect = told.data
    path, holder = suspect["path"], suspect["holder_step"] + 1
    lines = [f"  {suspect['summary']}", *labelled("in", [told.whose] if told.whose else [])]
    if suspect["kind"] in ("retained", "copied"):
        lines += labelled("kept by", wrapped_path(path[:holder]))
        lines += labelled("holding", wrapped_path(path[holder:]))
    elif suspect["kind"] == "free":
        lines += layout.allocated(told.freed_lines, 2 if brief else 3, label="left by")
        lines += labelled("pinned by", wrapped_path(path))
    elif len(path) > 1:
        lines += labelled("cycle", wrapped_path(path[: told.ring_steps]))
        lines += labelled("holding", wrapped_path(path[told.ring_steps :]))
    for other in suspect["other_paths"][: 2 if brief else None]:
        lines += labelled("and by", wrapped_path(other))
    lines += labelled("made of", _made_of(suspect))
    lines += labelled("examples", suspect["examples"])
    if suspect["stored_at"]:
        lines += labelled("stored by", [layout.place_and_source(suspect["stored_at"])])
    lines += layout.allocated(told.lines, 2 if brief else 3, native=suspect["kind"] == "native")
    lines += labelled("during", told.during)
    lines += labelled(told.growth[0], [told.growth[1]]) if told.growth else []
    for number, remedy in enumerate(told.remedies):
        lines += layout.labelled_paragraph("or" if number else "remedy", remedy)
    return lines


def _made_of(suspect: Report) -> list[str]:
    """The types with the most bytes. A lone holder is left out, as is a lone type that the path has told."""
    major = layout.major_types(suspect)
    types = [
        f"{each['count']:,} {name.rpartition('<locals>.')[2]}"
        for each, name in zip(major, type_names(major), strict=True)
        if each["count"] > 1 or each["name"] != suspect["type"]
    ]
    is_told = len(types) == 1 and any(types[0] in step for step in suspect["path"])
    is_told |= len(types) == len(suspect["path"]) == 1 and types[0].endswith(f" {suspect['type']}")
    return [", ".join(types[:4])] if types and not is_told else []


def _lines(story: Story) -> list[str]:
    lines = [line for line in story.lines[:_ROWS] if line["live_bytes"]]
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
        (size(each["shallow_bytes"]), size(each["retained_bytes"]), f"{each['count']:,}", name)
        for each, name in zip(largest, type_names(largest), strict=True)
    ]
    heap = f"{counted(report['heap']['objects'], 'object')}, {size(report['heap']['bytes'])}"
    return [f"  Largest types ({heap})", *layout.table([("size", "retained", "count", "type"), *rows], 3)]


def _activity(story: Story) -> list[str]:
    rows = [(size(row.grown_bytes), f"{row.share:.0%}", row.line) for row in story.activity[:_ROWS]]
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
    return ["  Threads", *layout.table(rows, 0), *_more(threads, _ROWS)]


def _processes(story: Story, most: int) -> list[str]:
    shown = story.processes[:most]
    private = [f"{size(each.sharing.private_bytes)} private" if each.sharing else "" for each in shown]
    rows = [
        (
            size(each.rss_bytes),
            *[own] * any(private),
            f"pid {each.pid}",
            each.name,
            each.state.words,
            each.growth,
            each.suspect,
        )
        for each, own in zip(shown, private, strict=True)
    ]
    title = f"  {story.processes_title} (choose one with --pid)"
    return [title, *layout.table(rows, 1 + any(private)), *_more(story.processes, most)] if rows else []


def _merged_lines(story: Story) -> list[str]:
    rows = [
        (size(line["live_bytes"]), layout.place_and_source(line["location"])) for line in story.merged_lines
    ]
    title = f"  Lines with the most live memory in all {len(story.processes)} processes"
    return [title, *layout.table(rows, 1)] if rows else []


def _closing(report: Report) -> list[str]:
    path = report.get("folder") or report["files"][0]
    with suppress(OSError, ValueError):  # on Windows, no relative path leads to another drive
        path = min(path, os.path.relpath(path), key=len)
    lines = (
        sentences.where_it_is(report["breakdown"]),
        f"More: hprof report {shlex.quote(path)} --html report.html",
    )
    return [f"  {line}" for line in lines if line]

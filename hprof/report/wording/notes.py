"""The notes of a report: what else happened, and what a reader needs to know before trusting the rest."""

from collections.abc import Iterator

import numpy as np

from hprof.analysis.account.events import Event
from hprof.analysis.account.folder import Folder
from hprof.analysis.account.process_account import ProcessAccount
from hprof.analysis.account.processes import Process
from hprof.analysis.allocations.profile import Profile
from hprof.dumpfile.facts import bytes_in_use, is_at_limit
from hprof.dumpfile.filter import SampleFilter
from hprof.dumpfile.schema import ObjectFlag
from hprof.report import layout
from hprof.report.formatting import counted, date, duration, size
from hprof.report.site_encoder import SiteEncoder
from hprof.report.wording.copies import of_workers
from hprof.report.wording.headline import limit_of, what_happened, who

_MOST_UNREADABLE = 5
_MOST_NEIGHBOURS = 4
_FLAGS = {"thread_id": "thread", "interpreter_id": "interpreter"}


def notes(account: ProcessAccount) -> list[str]:
    process = account.process
    return [
        *_earlier_moment(account),
        *_survived_errors(process),
        *_limits(process),
        *_crowding(process),
        *of_workers(account),
        *(_folder(account.folder) if account.folder else ()),
        *_caveats(account),
    ]


def _earlier_moment(account: ProcessAccount) -> Iterator[str]:
    process = account.process
    sources = {each.file for each in account.findings if not each.is_of_live_peak}
    for dump in dict.fromkeys(filter(None, (process.earlier_dump, process.high_dump, process.spike_dump))):
        what = "owners" if dump.outline.has_graph else "suspects"
        if dump is not process.dump or (dump is process.high_dump and process.end_dump):
            what = f"{what} of what was freed" if dump in sources else "types and lines"
        if dump in sources or dump is process.earlier_dump:
            when = _ago(process, dump.time_ns)
            yield f"The {what} are from an earlier dump at {size(dump.rss_bytes)}, {when}."


def _ago(process: Process, time_ns: int) -> str:
    end = "the end" if process.ending.is_gone else "it was last seen"
    span = duration((process.last.time_ns - time_ns) / 1e9)
    return f"{span} ago" if process.ending.how == "running" else f"{span} before {end}"


def _survived_errors(process: Process) -> Iterator[str]:
    if not (errors := process.survived_errors):
        return
    last = errors[-1]
    count = "one MemoryError, which was caught" if len(errors) == 1 else None
    count = count or f"at least {len(errors)} MemoryErrors, the last of which was caught"
    yield f"It survived {count} at {size(last.rss_bytes)}, {_ago(process, last.time_ns)}{_request(last)}."


def _request(error: Event) -> str:
    request = error.file and error.file.failed_request
    if not error.file or not request:
        return ""
    place = layout.place(SiteEncoder(error.file.details).location(request.stack))
    return f": a request for {size(request.bytes)}{f' by {place}' if request.stack else ''}"


def _limits(process: Process) -> Iterator[str]:
    """A process that is still at its limit has that in the headline."""
    if process.ending.is_short_of_memory:
        return
    passed = [each for each in process.events if each.kind == "passed_limit"]
    near = [each for each in process.events if each.kind == "near_limit"]
    for event in (passed or near)[-1:]:
        facts = event.file.facts if event.file else {**process.facts, "limit_bytes": event.limit_bytes}
        did = f"passed {limit_of(facts)}" if passed else f"came near {limit_of(facts)}"
        if not passed and (asked := _unused_request(process, event)):
            did = f"asked for {size(asked)}, which might not have fitted {limit_of(facts)},"
        yield f"It {did} {_ago(process, event.time_ns)}, and ran on."


def _unused_request(process: Process, event: Event) -> int:
    """The guard dumps before a large request, whose pages may then never be touched. 0 if that was not so."""
    if not event.file or not (request := event.file.failed_request):
        return 0
    at_most = bytes_in_use(event.file.facts) + process.peak.rss_bytes - event.rss_bytes
    is_unused = at_most < bytes_in_use(event.file.facts) + request.bytes / 2
    return request.bytes if is_unused and not is_at_limit({**event.file.facts, "used_bytes": at_most}) else 0


def _crowding(process: Process) -> Iterator[str]:
    if (crowding := process.crowding) is None:
        return
    used, own = size(crowding.used_bytes), size(crowding.own_bytes)
    start = f"Of the {used} that its container used, this process held {own}"
    named = [
        f"{each.name} (pid {each.pid}) {size(each.bytes)}" for each in crowding.neighbours[:_MOST_NEIGHBOURS]
    ]
    if crowding.neighbours_bytes is None:
        yield f"{start}. The rest was in other processes, or in files on a tmpfs."
    else:
        listed = f": {', '.join(named)}" if named else ""
        rest, shared = crowding.rest_bytes, " Pages that they share count in each." * crowding.is_shared
        unowned = (
            f" The other {size(rest)} was in files on a tmpfs, the kernel or another container."
            if rest
            else ""
        )
        yield f"{start}, and other processes {size(crowding.neighbours_bytes)}{listed}.{unowned}{shared}"


def _folder(folder: Folder) -> Iterator[str]:
    if kills := folder.run.unrecorded_kills:
        victims = counted(kills, "process", "processes")
        yield f"During this run, the kernel killed {victims} in the container that hprof has no files of."
    if (newest := folder.runs[-1]) is not folder.run:
        last = max(newest.processes, key=lambda each: each.rss_bytes)
        yield (
            f"This is from {date(folder.leader.last.time_ns)}. In the newest run, {who(last)} "
            f"{what_happened(last)}: see that with --pid {last.pid}."
        )
    yield from (f"Left out: {message}." for message in folder.unreadable[:_MOST_UNREADABLE])


def _caveats(account: ProcessAccount) -> Iterator[str]:
    analysis, profile = account.analysis, account.profile
    contents = analysis.contents
    if not contents.complete:
        yield "The file was cut short, so this is only what came before the cut."
    elif not (contents.has_graph or any(each.suspect.path for each in account.findings)):
        yield "There is no object graph, so this tells which lines allocated, but not who holds."
    if not contents.record("process").get("consistent", True):
        yield "A thread could not be paused at a safe point, so some objects may be missing."
    if contents.has_graph and (crashed := int(np.count_nonzero(analysis.graph.flags & ObjectFlag.CRASHED))):
        yield f"Reading {counted(crashed, 'object')} of a C type crashed, so their references are missing."
    if contents.has_graph and not contents.record("sampling").get("interval") and not profile.sites():
        yield "Allocations were not sampled, so no lines are named: run under `hprof run` for those."
    if profile.is_filtered:
        yield f"{the_filter(profile)} applies to sites and to the choice of suspects, not to objects' sizes."


def the_filter(profile: Profile) -> str:
    return f"The filter ({', '.join(words for each in profile.filters for words in _conditions(each))})"


def _conditions(sample_filter: SampleFilter) -> Iterator[str]:
    for name, value in sample_filter._asdict().items():
        if value is None:
            continue
        if name == "time_origin_ns":
            yield f"from {date(value)}"
        elif name == "time_extent_ns":
            yield f"for {duration(min(value, 1 << 63) / 1e9)}"
        elif name == "labels":
            yield from (f"{key} {' or '.join(sorted(values))}" for key, values in value)
        elif name == "truncated":
            yield "truncated" if value else "not truncated"
        else:
            values = map(str, sorted(value)) if isinstance(value, frozenset) else [value]
            yield f"{_FLAGS.get(name, name)} {' or '.join(values)}"

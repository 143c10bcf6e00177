"""The account in words, already ranked and summed. The text and the page only lay this out."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from hprof.analysis.account.findings.finding import Finding
from hprof.analysis.account.process_account import ProcessAccount
from hprof.analysis.account.processes import Process
from hprof.analysis.account.runs import Run
from hprof.analysis.account.trend import Trend, climb_of, is_steady, rise_of
from hprof.analysis.rss.sharing import Sharing
from hprof.report import data, layout, sentences
from hprof.report.formatting import duration, rate, size
from hprof.report.site_encoder import SiteEncoder
from hprof.report.wording import copies, deaths, headline
from hprof.report.wording.during import during_lines
from hprof.report.wording.growth import growth_line, why_steady
from hprof.report.wording.headline import State
from hprof.report.wording.savings import ToldSaving, told_savings

Row: TypeAlias = Mapping[str, Any]

_MOST_LINES = 2000
_LINES_EACH = 8
_LAST_STRAW_SHARE = 0.25
_MARKS = headline.MOMENTS | {
    "peak": "peak dump",
    "memory_error": "MemoryError",
    "passed_limit": "passed its limit",
}


class ToldSuspect(NamedTuple):
    """`data` is as in the JSON. `whose` names its process, if the headline is of another."""

    data: Row
    lines: list[Row]
    growth: tuple[str, str] | None  # a label, and what follows it
    whose: str | None
    steady: str | None  # all of it in one line, if it is known not to grow
    remedies: list[str]
    freed_lines: list[Row]  # of free memory, whose `lines` are those of the objects that pin it
    ring_steps: int  # so many steps at the start of its path go around a cycle
    during: list[str]


class Request(NamedTuple):
    title: str
    data: Row
    is_fatal: bool
    is_last_straw: bool  # small beside the first suspect, so not the cause


class Mark(NamedTuple):
    """A moment for the chart."""

    time_ns: int
    label: str
    is_fatal: bool


class ProcessRow(NamedTuple):
    pid: int
    name: str
    state: State
    rss_bytes: int
    sharing: Sharing | None  # if it was forked
    live_bytes: int
    growth: str
    suspect: str
    lines: list[Row]
    is_reported: bool


class ActivityRow(NamedTuple):
    """A line that stack samples saw running, with its `share` of all such samples."""

    line: str
    grown_bytes: int
    share: float


class DeathRow(NamedTuple):
    count: int  # type: ignore[assignment]
    cause: str
    detail: str


@dataclass(frozen=True)
class Story:
    """`report` is the JSON. A line is a map like a site of the JSON, with all the line's stacks summed."""

    report: Row
    headline: str
    title: str
    state: State
    has_left_peak: bool
    notes: list[str]
    conclusions: list[str]
    suspects: list[ToldSuspect]
    savings: list[ToldSaving]
    nothing: str | None  # if there are no suspects
    request: Request | None
    lines: list[Row]
    activity: list[ActivityRow]
    marks: list[Mark]
    processes_title: str
    processes: list[ProcessRow]  # empty if the run has only one
    merged_lines: list[Row]
    deaths_title: str | None  # None if the headline tells of every death
    deaths: list[DeathRow]


def story_of(account: ProcessAccount) -> Story:
    report, process = data.build(account), account.process
    encoder, run = SiteEncoder(account.analysis.contents), account.run
    encoder_of = cache(SiteEncoder)
    several = run if run and len(run.processes) > 1 else None
    groups = account.others.deaths
    if all(victim is process for group in groups for victim in group.victims):
        groups = []
    request = _request(process, report["failed_request"], report["suspects"])
    return Story(
        report=report,
        headline=report["verdict"],
        title=process.name,
        state=headline.state(process),
        has_left_peak=process.has_left_peak,
        notes=report["notes"],
        conclusions=list(_conclusions(account, report)),
        suspects=[
            _suspect(
                row,
                owner,
                finding,
                None if owner is process else headline.who(owner),
                encoder_of(finding.file.details),
            )
            for row, (owner, finding) in zip(report["suspects"], account.all_findings(), strict=True)
        ],
        savings=told_savings(account),
        nothing=None if report["suspects"] else _nothing(report, request),
        request=request,
        lines=encoder.lines(account.latest_sites(), _MOST_LINES),
        activity=_activity(report["activity"]),
        marks=sorted(_marks(process), key=lambda mark: mark.time_ns),
        processes_title=_processes_title(several) if several else "",
        processes=[_process(account, each) for each in several.processes] if several else [],
        merged_lines=encoder.lines(several.merged_sites, _LINES_EACH, only_live=True) if several else [],
        deaths_title=deaths.title(groups) if groups else None,
        deaths=[
            DeathRow(len(each.victims), deaths.cause(each.cause), deaths.detail(each)) for each in groups
        ],
    )


def _suspect(
    row: Row, process: Process, finding: Finding, whose: str | None, encoder: SiteEncoder
) -> ToldSuspect:
    sites, freed = finding.suspect.sites, []
    if finding.suspect.kind == "free":
        freed = encoder.lines([site for site in sites if not site.live_count], _LINES_EACH, only_live=True)
        sites = [site for site in sites if site.live_count]
    lines = encoder.lines(sites, _LINES_EACH, only_live=True, with_callers=True)
    growth = growth_line(finding, finding.is_past(process))
    remedies = [f"{each.text} That saves about {size(each.saving_bytes)}." for each in finding.suspect.advice]
    steady = None if whose or remedies else _steady_in_short(finding)
    ring_steps, during = finding.suspect.ring_steps, during_lines(finding.suspect)
    return ToldSuspect(row, lines, growth, whose, steady, remedies, freed, ring_steps, during)


def _steady_in_short(finding: Finding) -> str | None:
    reason = why_steady(finding) if finding.when == "now" or finding.is_until_shutdown else None
    return reason and f"{_in_short(finding)}, {reason}"


def _nothing(report: Row, request: Request | None) -> str:
    if request:
        return "Nothing else stands out."
    if report["heap"] is None and not report["sites"]:
        return "No allocations were recorded."
    return "Nothing stands out: no one owner or line holds much of the memory."


def _request(process: Process, request: Row | None, suspects: Sequence[Row]) -> Request | None:
    """One that the process has lived through is no cause of anything, and the notes have it."""
    if request is None or process.has_outlived_dump:
        return None
    outcome = "did not fit" if process.was_refused else "came near the limit"
    title = f"The request that {outcome} was for {size(request['bytes'])}"
    is_small = bool(suspects) and request["bytes"] < suspects[0]["retained_bytes"] * _LAST_STRAW_SHARE
    return Request(title, request, process.was_refused, is_small)


def _conclusions(account: ProcessAccount, report: Row) -> Iterator[str]:
    process = account.process
    if not account.profile.is_filtered and (words := " ".join(_of_peak(process, account.findings))):
        yield words
    findings = [finding for _, finding in account.all_findings()]
    leak, bounded = account.verdict
    if bounded:
        yield f"The warning of a leak was about {_in_short(bounded)}, which has a bound and so is no leak."
    if leak and leak.goes_on and leak.finding is None:
        yield "No one holder has much of the leak yet. A later snapshot may show one."
    elif findings and all(map(why_steady, findings)) and not process.ending.is_short_of_memory:
        yield "None of this was growing."
    if report["heap"] is None and not leak and (climb := climb_of(process.own_readings)):
        speed = rate(climb.bytes / climb.seconds)
        yield f"The process grew from {size(climb.from_bytes)} by {speed} for {duration(climb.seconds)}."


def _of_peak(process: Process, findings: Sequence[Finding]) -> Iterator[str]:
    """What the headline and the suspects leave unsaid of a peak that is over."""
    if not process.has_left_peak or process.ending.is_short_of_memory:
        return
    if process.ending.how != "exited":
        yield f"It had {size(process.peak.rss_bytes)} earlier."
    first = next((each for each in findings if each.when == "peak"), None)
    if first is None and process.live_peak.time_ns:
        yield "No one line of the program accounts for much of the peak."
    elif first is None or first.is_of_live_peak:
        yield "No snapshot shows who held the peak. `hprof run --peak` takes more of them."


def _activity(rows: Sequence[Row]) -> list[ActivityRow]:
    grown: Counter[str] = Counter()
    seen: Counter[str] = Counter()
    for row in rows:
        if row["state"] != "waiting":
            line = layout.place_and_source(row["location"])
            grown[line] += row["grown_bytes"]
            seen[line] += row["samples"]
    lines = sorted(seen, key=lambda line: (-grown[line], -seen[line]))
    return [ActivityRow(line, grown[line], seen[line] / (seen.total() or 1)) for line in lines]


def _marks(process: Process) -> Iterator[Mark]:
    """Of the dumps that were only asked for, just the one that the owners are from: there may be hundreds."""
    state, earlier = headline.state(process), process.earlier_dump
    for event in process.events:
        label = _MARKS.get(event.kind, event.kind.replace("_", " "))
        if event.file is not None and event.file is earlier:
            yield Mark(event.time_ns, f"{label}: the owners are from here", False)
        elif event.file is None or (event.file.is_out_of_memory and event.file is not process.last):
            yield Mark(event.time_ns, label, False)
    if process.has_left_peak:
        yield Mark(process.peak.time_ns, f"peak of {size(process.peak.rss_bytes)}", False)
    # A process is paused for a dump, so its last heartbeat may come before that.
    end_ns = max([process.last.time_ns, process.peak.time_ns, *(event.time_ns for event in process.events)])
    yield Mark(end_ns, state.words, state.is_fatal)


def _processes_title(run: Run) -> str:
    """Workers that were brief and small, or that their parent ended, have left none."""
    once = ", counting shared pages once" * any(each.sharing.shared_bytes for each in run.processes)
    total = size(run.rss_bytes) + once
    return f"The {len(run.processes):,} processes of this run that left files add up to {total}"


def _process(account: ProcessAccount, process: Process) -> ProcessRow:
    finding = account.others.first_suspects[process]
    return ProcessRow(
        process.pid,
        process.name,
        headline.state(process),
        process.rss_bytes,
        process.sharing if process.is_forked else None,
        sum(site.live_bytes for site in process.sites),
        _growth_of(process, account.trend_of(process)),
        _first_suspect(process, finding) if finding else "",
        SiteEncoder(process.latest.details).lines(process.sites, _LINES_EACH, only_live=True),
        process is account.process,
    )


def _first_suspect(process: Process, finding: Finding) -> str:
    return copies.in_short(process, finding) if finding.suspect.kind == "copied" else _in_short(finding)


def _growth_of(process: Process, trend: Trend | None) -> str:
    """Empty if its timeline can't tell."""
    if trend:
        return (
            f"growing {rate(trend.bytes / trend.seconds)}"
            if trend.goes_on
            else f"grew by {size(trend.bytes)}"
        )
    if is_steady(process.own_readings):
        return "steady"
    return f"grew by {size(rise)}" if (rise := rise_of(process.own_readings)) else ""


def _in_short(finding: Finding) -> str:
    is_of_peak = finding.when == "peak" and not finding.is_until_shutdown
    amount, line = size(finding.suspect.bytes) + " at its peak" * is_of_peak, finding.line
    if finding.suspect.kind == "free":
        return f"{amount} free in {sentences.free_in(finding.suspect)}"
    if finding.holder:
        return f"{amount} in {' → '.join(finding.holder)}"
    return (
        f"{amount} from {layout.place(line._asdict())}"
        if line
        else f"{amount} of {finding.suspect.type or 'memory'}"
    )

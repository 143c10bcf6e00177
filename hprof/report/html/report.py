"""The page of `hprof report --html`."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from hprof.analysis.account.process_account import ProcessAccount
from hprof.analysis.owners.dominator_tree import dominator_tree
from hprof.analysis.owners.largest_owners import largest_owners
from hprof.dumpfile.model import Site
from hprof.report.dump import Dump, account_of
from hprof.report.html import charts, details, libraries, overview
from hprof.report.html.components import Row
from hprof.report.html.markup import Content, tag
from hprof.report.html.page import NO_CHARTS, page

_MEASURES = (
    ("Live", "Allocated and not freed"),
    ("Peak", "The most that each stack held, added up"),
    ("Total", "All that was ever allocated"),
)
_MOST_WORKER_GRAPHS = 16


def render(dump: Dump) -> str:
    account, report = account_of(dump), dump.report()
    drawn = libraries.installed()
    data: dict[str, Any] = {}
    timeline = charts.timeline_data(report, overview.ending(report["reason"])[0])
    if drawn and timeline:
        data["timeline"] = timeline
    sections: dict[tuple[str, str], Content] = {}
    if len(report["processes"]) > 1:
        sections["processes", "Processes"] = details.processes(report["processes"], report["merged"])
    scopes = _scopes(account, report)
    if drawn and any(scopes.values()):
        data["flame"] = charts.flame_data(list(scopes.values()), account.analysis.user_code.is_user)
        sections["stacks", "Flame graph"] = charts.flame_section(_MEASURES, list(scopes))
    sections |= _details(account, report)
    first_screen = tag(
        "div.columns",
        tag("div", overview.findings(report)),
        tag(
            "div",
            overview.timeline(report, timeline, drawn),
            overview.breakdown(report["breakdown"]),
        ),
    )
    above = [overview.chip(report["reason"]), overview.identity(report["process"])]
    header = overview.header(above, report["verdict"], [*report["notes"], *([] if drawn else [NO_CHARTS])])
    title = report["process"]["program"] or "python"
    return page(title, [("top", "Summary"), *sections], [header, first_screen, sections.values()], data)


def _scopes(account: ProcessAccount, report: Row) -> dict[str, list[charts.FlameSite]]:
    """What the flame graph can show: this process and, of a run with several, the others and their sum."""
    own, run = account.latest_sites(), account.run
    scopes = {f"pid {report['process']['pid']} (this page)": _measured(own, report)}
    if run and len(run.processes) > 1 and not account.profile.is_filtered:
        scopes[f"all {len(run.processes)} processes"] = _measured(
            run.merged_sites, report, len(run.processes)
        )
        scopes |= {
            f"pid {other.pid}": _measured(other.sites, report)
            for other in run.processes[1:_MOST_WORKER_GRAPHS]
        }
    return scopes


def _measured(sites: Iterable[Site], report: Row, processes: int = 1) -> list[charts.FlameSite]:
    interval = report["sampling"].get("interval", 0) * processes
    return [
        charts.FlameSite(stack, (live, charts.credible_peak(live, peak, interval), total))
        for stack, live, peak, total in map(
            attrgetter("stack", "live_bytes", "peak_bytes", "allocated_bytes"), sites
        )
    ]


def _details(account: ProcessAccount, report: Row) -> dict[tuple[str, str], Content]:
    sections: dict[tuple[str, str], Content] = {}
    if report["sites"]:
        sections["lines", "Lines"] = details.sites(report["sites"], report["sampling"].get("interval", 0))
    if report["heap"]:
        tree = account.analysis.tree
        sections["owners", "Owners"] = details.owners(
            largest_owners(tree, to_browse=True), dominator_tree(tree)
        )
        sections["types", "Types"] = details.types(report["types"], report["heap"])
    if report["spaces"]:
        sections["resident", "Resident memory"] = details.spaces(report["spaces"])
    # At an exit, all that the main thread does is take the snapshot.
    ended = report["process"]["pid"] if report["reason"] == "exit" else None
    if threads := [thread for thread in report["threads"] if thread["thread_id"] != ended]:
        sections["threads", "Threads"] = details.threads(threads)
    return sections

"""The page of `hprof report --html`."""

from collections.abc import Iterable
from typing import Any

from hprof.analysis.account.process_account import ProcessAccount
from hprof.analysis.allocations.lines import with_credible_peak
from hprof.analysis.owners.dominator_tree import dominator_tree
from hprof.analysis.owners.largest_owners import largest_owners
from hprof.dumpfile.model import Site
from hprof.report.dump import Dump, account_of
from hprof.report.html import charts, details, libraries, overview, savings, types
from hprof.report.html.components import Row
from hprof.report.html.markup import Content, tag
from hprof.report.html.page import NO_CHARTS, page
from hprof.report.story import Story, story_of

_MEASURES = (
    ("Live", "Allocated and not freed"),
    ("Peak", "The most that each stack held, added up"),
    ("Total", "All that was ever allocated"),
)
_MOST_WORKER_GRAPHS = 16


def render(dump: Dump) -> str:
    account = account_of(dump)
    story, drawn = story_of(account), libraries.installed()
    report = story.report
    data: dict[str, Any] = {}
    timeline = charts.timeline_data(report, story.marks)
    if drawn and timeline:
        data["timeline"] = timeline
    sections: dict[tuple[str, str], Content] = {}
    if story.savings:
        sections["advice", "Advice"] = savings.section(story.savings)
    if story.deaths_title:
        sections["deaths", "Deaths"] = details.deaths(story.deaths_title, story.deaths)
    if story.processes:
        sections["processes", "Processes"] = details.processes(story)
    scopes = _scopes(account, report)
    if drawn and any(scopes.values()):
        data["flame"] = charts.flame_data(list(scopes.values()), account.analysis.user_code.is_user)
        sections["stacks", "Flame graph"] = charts.flame_section(_MEASURES, list(scopes))
    sections |= _details(account, story)
    first_screen = tag(
        "div.columns",
        tag("div", overview.findings(story), savings.summary(story.savings)),
        tag(
            "div",
            overview.timeline(story, timeline, drawn),
            overview.breakdown(report["breakdown"]),
        ),
    )
    above = [overview.chip(story.state), overview.identity(story.title, report["process"])]
    deaths = story.deaths_title and tag("p.deaths", tag("a", story.deaths_title, href="#deaths"))
    header = overview.header(above, story.headline, [*story.notes, *([] if drawn else [NO_CHARTS])], deaths)
    links = [("top", "Summary"), *sections]
    scripts = ["owners"] if report["heap"] else []
    return page(story.title, links, [header, first_screen, sections.values()], data, scripts)


def _scopes(account: ProcessAccount, report: Row) -> dict[str, list[charts.FlameSite]]:
    """What the flame graph can show: this process and, of a run with several, the others and their sum."""
    own, run = account.latest_sites(), account.run
    scopes = {f"pid {report['process']['pid']} (this page)": _measured(own, report)}
    if run and len(run.processes) > 1 and not account.profile.is_filtered:
        scopes[f"all {len(run.processes)} processes"] = _measured(
            run.merged_sites, report, len(run.processes)
        )
        scopes |= {
            f"{other.name}, pid {other.pid}": _measured(other.sites, report)
            for other in run.processes[1:_MOST_WORKER_GRAPHS]
        }
    return scopes


def _measured(sites: Iterable[Site], report: Row, processes: int = 1) -> list[charts.FlameSite]:
    interval = report["sampling"].get("interval", 0) * processes
    credible = (with_credible_peak(site, interval) for site in sites)
    return [
        charts.FlameSite(site.stack, (site.live_bytes, site.peak_bytes, site.allocated_bytes))
        for site in credible
    ]


def _details(account: ProcessAccount, story: Story) -> dict[tuple[str, str], Content]:
    report = story.report
    sections: dict[tuple[str, str], Content] = {}
    if story.lines:
        sections["lines", "Lines"] = details.lines(story.lines)
    if report["heap"]:
        tree = account.analysis.tree
        sections["owners", "Owners"] = details.owners(
            largest_owners(tree, to_browse=True), dominator_tree(tree)
        )
        sections["types", "Types"] = types.types(account, report["types"], report["heap"])
    if report["spaces"]:
        sections["resident", "Resident memory"] = details.spaces(report["spaces"])
    # At an exit, all that the main thread does is take the snapshot.
    ended = report["process"]["pid"] if report["reason"] == "exit" else None
    if threads := [thread for thread in report["threads"] if thread["thread_id"] != ended]:
        sections["threads", "Threads"] = details.threads(threads)
    return sections

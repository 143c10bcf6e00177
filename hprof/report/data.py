"""The report as plain data: what `--json` prints, and all that the text and the page are drawn from."""

import copy
from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.allocations.activity import activities
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.owners.largest_owners import largest_owners
from hprof.analysis.rss import spaces
from hprof.analysis.rss.breakdown import breakdown
from hprof.analysis.suspects.suspect import Suspect
from hprof.analysis.suspects.unowned import from_later_sites
from hprof.dumpfile.model import Site
from hprof.dumpfile.schema import TABLES, ObjectFlag
from hprof.dumpfile.table import Table
from hprof.report import sentences
from hprof.report.formatting import counted, duration, size
from hprof.report.site_encoder import SiteEncoder

SCHEMA = 1
_MOST_SITES = 2000
_MOST_TYPES = 2000
_MOST_THREADS = 5000
_SITES_EACH = 20
_TYPES_EACH = 8
_PROCESS_DEFAULTS = {"pid": 0, "program": "", "rss_bytes": 0, "limit_bytes": None, "limit_kind": None}


def process_facts(
    analysis: FileAnalysis, recorder: FileAnalysis | None, ending: Mapping[str, Any]
) -> dict[str, Any]:
    """The process record, brought up to date by the recorder of a process that has died since."""
    facts = _PROCESS_DEFAULTS | {"reason": "manual"} | analysis.contents.record("process")
    last = recorder.contents.record("process") if recorder else {}
    if last.get("reason") == "killed":
        # A program that is refused memory may hang, and then be killed: the refusal is still the cause.
        refused = facts["reason"] == "memory_error" and not ending.get("oom_kill")
        facts |= {key: value for key, value in last.items() if value and not refused and key != "consistent"}
    return copy.deepcopy(facts)


def latest_sites(profile: Profile, recorder: FileAnalysis | None, reason: str) -> list[Site]:
    """After a kill, the recorder knows of more than the dump."""
    is_later = recorder and reason == "killed" and not profile.is_filtered
    return (recorder.profile.sites() if recorder and is_later else []) or profile.sites()


def build(
    analysis: FileAnalysis, profile: Profile, recorder: FileAnalysis | None, ending: Mapping[str, Any]
) -> dict[str, Any]:
    """`profile` is the analysis's, perhaps filtered. `recorder` is that of the same process."""
    contents, encoder = analysis.contents, SiteEncoder(analysis.contents)
    process = process_facts(analysis, recorder, ending)
    reason = process.pop("reason")
    types = analysis.types
    latest = recorder if recorder and reason == "killed" else analysis
    sites = latest_sites(profile, recorder, reason)
    suspects = [
        *(_suspect(each, encoder, process["rss_bytes"]) for each in _since(analysis, latest, profile)),
        *(
            _suspect(each, encoder, contents.record("process").get("rss_bytes", 0))
            for each in _passing(analysis, profile)
        ),
    ]
    heap = {"objects": sum(each.objects for each in types), "bytes": sum(each.bytes for each in types)}
    return {
        "schema": SCHEMA,
        "reason": reason,
        "complete": contents.complete,
        "verdict": sentences.what_happened(
            reason, process, ending, contents.record("failed_request").get("heap")
        ),
        "notes": _notes(analysis, latest, profile),
        "files": [contents.path, *([recorder.contents.path] if recorder else [])],
        "process": process,
        "heap": heap if contents.has_graph else None,
        "suspects": suspects,
        "failed_request": _failed_request(analysis) or (_failed_request(recorder) if recorder else None),
        "sampling": dict(contents.record("sampling")),
        "sites": [encoder.site(site) for site in _largest(sites)],
        "types": [
            dict(zip(("name", "module", "count", "shallow_bytes", "retained_bytes"), each, strict=True))
            for each in types[:_MOST_TYPES]
        ],
        "owners": largest_owners(analysis.tree) if contents.has_graph else None,
        "spaces": spaces.tree(contents),
        "breakdown": breakdown(contents, heap["bytes"] if contents.has_graph else None),
        "threads": [
            thread._asdict()
            | {"stack": encoder.stack(thread.stack), "location": encoder.location(thread.stack)}
            for thread in profile.threads()[:_MOST_THREADS]
        ],
        "activity": [
            each._asdict() | {"stack": encoder.stack(stack), "location": encoder.location(stack)}
            for each in activities(contents, profile)[:_MOST_SITES]
            if (stack := profile.stack(each.stack))
        ],
        "counters": contents.record("counters") | latest.contents.record("counters"),
        "timeline": _history("timeline", analysis, recorder),
        "collections": _history("collections", analysis, recorder),
    }


def _passing(analysis: FileAnalysis, profile: Profile) -> list[Suspect]:
    """Under a filter, the suspects that have samples which pass it, with only those samples' sites."""
    if not profile.is_filtered:
        return analysis.suspects
    rows, kept = profile.sample_rows(), []
    for suspect in map(copy.copy, analysis.suspects):
        suspect.sites = analysis.blocks.sites(np.intersect1d(suspect.rows, rows))
        kept += [suspect] * bool(suspect.sites)
    return kept


def _since(analysis: FileAnalysis, latest: FileAnalysis, profile: Profile) -> list[Suspect]:
    """What took more memory between the dump and the death than all that the dump shows."""
    if latest is analysis or profile.is_filtered:
        return []
    return from_later_sites(profile.sites(), latest.profile.sites(), analysis.suspects, latest.user_code)


def _suspect(suspect: Suspect, encoder: SiteEncoder, rss_bytes: int) -> dict[str, Any]:
    growth = suspect.growth and {
        "bytes_per_second": ceil(suspect.growth.bytes / suspect.growth.seconds),
        "seconds": suspect.growth.seconds,
        "stop_ns": suspect.growth.stop_ns,
        "growing": suspect.is_growing,
    }
    return {
        "kind": suspect.kind,
        "type": suspect.type,
        "retained_bytes": suspect.bytes,
        "summary": sentences.what_it_is(suspect, rss_bytes),
        "id": suspect.address,
        "count": suspect.count,
        "length": suspect.length,
        "path": list(suspect.path),
        "holder_step": suspect.holder_step,
        "other_paths": copy.deepcopy(suspect.other_paths),
        "made_of": [
            {"name": each.name, "module": each.module, "count": each.objects, "bytes": each.bytes}
            for each in suspect.made_of[:_TYPES_EACH]
        ],
        "growth": growth,
        "sites": [encoder.site(site) for site in suspect.sites[:_SITES_EACH]],
    }


def _largest(sites: list[Site]) -> list[Site]:
    """Of too many sites, those that lead by live, by peak or by total bytes."""
    if len(sites) <= _MOST_SITES:
        return sites
    kept = set(sites[: _MOST_SITES // 2])
    kept.update(sorted(sites, key=lambda site: -site.peak_bytes)[: _MOST_SITES // 4])
    kept.update(sorted(sites, key=lambda site: -site.allocated_bytes)[: _MOST_SITES // 4])
    return [site for site in sites if site in kept][:_MOST_SITES]


def _failed_request(analysis: FileAnalysis) -> dict[str, Any] | None:
    request = analysis.contents.record("failed_request")
    if not request.get("bytes"):
        return None
    encoder, stack = SiteEncoder(analysis.contents), analysis.profile.stack(request.get("stack", 0))
    where = {
        "stack": encoder.stack(stack),
        "location": encoder.location(stack),
        "heap": request.get("heap", "python"),
    }
    return {"bytes": request["bytes"], **where}


def _history(name: str, *analyses: FileAnalysis | None) -> list[dict[str, int]]:
    """The rows of a table by time, from the dump and then from the recorder."""
    by_time = {}
    for analysis in filter(None, analyses):
        table: Table = analysis.contents.table(name)
        for values in zip(*(table[column].tolist() for column in TABLES[name]), strict=True):
            by_time[values[0]] = dict(zip(TABLES[name], values, strict=True))
    return [by_time[time] for time in sorted(by_time)]


def _notes(analysis: FileAnalysis, latest: FileAnalysis, profile: Profile) -> list[str]:
    """What a reader needs to know before trusting the rest."""
    contents, notes = analysis.contents, []
    process = contents.record("process")
    if not contents.complete:
        notes.append("The file was cut short, so this is only what came before the cut.")
    elif not contents.has_graph:
        notes.append("There is no object graph, so this tells which lines allocated, but not who holds.")
    if not process.get("consistent", True):
        notes.append("A thread could not be paused at a safe point, so some objects may be missing.")
    if contents.has_graph and (crashed := int(np.count_nonzero(analysis.graph.flags & ObjectFlag.CRASHED))):
        notes.append(
            f"Reading {counted(crashed, 'object')} of a C type crashed, so their references are missing."
        )
    if contents.has_graph and not contents.record("sampling").get("interval") and not profile.sites():
        notes.append("Allocations were not sampled, so no lines are named: run under `hprof run` for those.")
    if latest is not analysis:
        earlier = (latest.contents.record("process").get("time_ns", 0) - process.get("time_ns", 0)) / 1e9
        if earlier > 5:
            at = size(process.get("rss_bytes", 0))
            notes.append(f"The owners are those of {duration(earlier)} before the end, at {at}.")
    if profile.is_filtered:
        notes.append("The filter applies to sites and to which suspects are listed, not to objects' sizes.")
    return notes

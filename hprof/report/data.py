"""The report as plain data: what `--json` prints, and all that the text and the page are drawn from."""

import copy
from math import ceil
from typing import Any

import numpy as np

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.account.process_account import ProcessAccount
from hprof.analysis.account.processes import Process
from hprof.analysis.account.runs import Run
from hprof.analysis.allocations.activity import activities
from hprof.analysis.owners.largest_owners import largest_owners
from hprof.analysis.rss import spaces
from hprof.analysis.rss.breakdown import breakdown
from hprof.analysis.suspects.suspect import Suspect
from hprof.dumpfile.model import Site
from hprof.dumpfile.schema import ObjectFlag
from hprof.report import sentences
from hprof.report.formatting import counted, duration, size
from hprof.report.site_encoder import SiteEncoder

SCHEMA = 1
_MOST_SITES = 2000
_MOST_TYPES = 2000
_MOST_THREADS = 5000
_SITES_EACH = 20
_TYPES_EACH = 8
_SITES_EACH_PROCESS = 5
_MOST_MERGED_SITES = 50
_MOST_UNREADABLE = 5


def build(account: ProcessAccount) -> dict[str, Any]:
    analysis, profile, recorder = account.analysis, account.profile, account.recorder
    contents, encoder = analysis.contents, SiteEncoder(analysis.contents)
    process = account.facts()
    reason = process.pop("reason")
    heap = analysis.heap_totals
    rss_at_dump = contents.record("process").get("rss_bytes", 0)
    suspects = [
        *(_suspect(each, encoder, process["rss_bytes"]) for each in account.suspects_since_dump()),
        *(_suspect(each, encoder, rss_at_dump) for each in account.suspects()),
    ]
    return {
        "schema": SCHEMA,
        "reason": reason,
        "complete": contents.complete,
        "verdict": sentences.what_happened(
            reason, process, account.ending, contents.record("failed_request").get("heap")
        ),
        "notes": _notes(account),
        "files": [contents.path, *([recorder.contents.path] if recorder else [])],
        "process": process,
        "heap": heap,
        "suspects": suspects,
        "failed_request": _failed_request(analysis) or (_failed_request(recorder) if recorder else None),
        "sampling": dict(contents.record("sampling")),
        "sites": [encoder.site(site) for site in _largest(account.latest_sites())],
        "types": [
            dict(zip(("name", "module", "count", "shallow_bytes", "retained_bytes"), each, strict=True))
            for each in analysis.types[:_MOST_TYPES]
        ],
        "owners": largest_owners(analysis.tree) if contents.has_graph else None,
        "spaces": spaces.tree(contents),
        "breakdown": breakdown(contents, heap["bytes"] if heap else None),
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
        "counters": contents.record("counters") | account.latest.contents.record("counters"),
        "timeline": account.history("timeline"),
        "collections": account.history("collections"),
        **(_folder(account.run, SiteEncoder(contents)) if account.run else {"processes": []}),
    }


def _folder(run: Run, encoder: SiteEncoder) -> dict[str, Any]:
    """The keys that a folder adds to the report. `merged` sums the processes, shared pages included."""
    return {
        "folder": run.folder,
        "processes": [_process(process, process is run.chosen, encoder) for process in run.processes],
        "merged": {
            "rss_bytes": sum(process.rss_bytes for process in run.processes),
            "live_bytes": sum(site.live_bytes for site in run.merged_sites),
            "sites": [
                encoder.site(site) for site in run.merged_sites[:_MOST_MERGED_SITES] if site.live_bytes
            ],
        },
        "older_runs": run.older_runs,
    }


def _process(process: Process, reported: bool, encoder: SiteEncoder) -> dict[str, Any]:
    return {
        "pid": process.pid,
        "parent_pid": process.facts.get("parent_pid"),
        "program": process.facts.get("program", "python"),
        "labels": dict(process.facts.get("labels", {})),
        "reason": process.reason,
        "reported": reported,
        "rss_bytes": process.rss_bytes,
        "limit_bytes": process.facts.get("limit_bytes"),
        "live_bytes": sum(site.live_bytes for site in process.sites),
        "sites": [encoder.site(site) for site in process.sites[:_SITES_EACH_PROCESS] if site.live_bytes],
        "path": process.dump or process.recorder,
        "files": list(process.files),
    }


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


def _notes(account: ProcessAccount) -> list[str]:
    """What a reader needs to know before trusting the rest."""
    analysis, latest, profile = account.analysis, account.latest, account.profile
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
    if account.run:
        notes += [f"Left out: {message}." for message in account.run.unreadable[:_MOST_UNREADABLE]]
    return notes

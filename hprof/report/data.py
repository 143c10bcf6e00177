"""The account as plain data: what `--json` prints."""

import copy
from collections.abc import Callable
from functools import cache
from math import ceil
from typing import Any

from hprof.analysis.account.deaths import Deaths
from hprof.analysis.account.files import File
from hprof.analysis.account.findings.finding import Finding
from hprof.analysis.account.folder import Folder
from hprof.analysis.account.process_account import ProcessAccount
from hprof.analysis.account.processes import Process
from hprof.analysis.allocations.activity import activities
from hprof.analysis.owners.largest_owners import largest_owners
from hprof.analysis.rss import spaces
from hprof.analysis.rss.breakdown import breakdown
from hprof.analysis.suspects.during.shares import labels_of
from hprof.report import sentences
from hprof.report.site_encoder import SiteEncoder
from hprof.report.wording import deaths
from hprof.report.wording.headline import headline
from hprof.report.wording.notes import notes

SCHEMA = 1
_MOST_SITES = 2000
_MOST_TYPES = 2000
_MOST_THREADS = 5000
_SITES_EACH = 40
_LABELS_EACH = 100
_TYPES_EACH = 8
_SITES_EACH_PROCESS = 10
_MOST_MERGED_SITES = 100


def build(account: ProcessAccount) -> dict[str, Any]:
    analysis, profile, process = account.analysis, account.profile, account.process
    contents, encoder = analysis.contents, SiteEncoder(analysis.contents)
    encoder_of: Callable[[File], SiteEncoder] = cache(lambda file: SiteEncoder(file.details))
    facts = account.facts()
    heap = analysis.heap_totals
    return {
        "schema": SCHEMA,
        "reason": facts.pop("reason"),
        "complete": contents.complete,
        "verdict": headline(account),
        "notes": notes(account),
        "files": [file.path for file in process.telling_files],
        "process": facts,
        "ending": _ending(process),
        "peak": process.peak._asdict(),
        "heap": heap,
        "suspects": [_suspect(*each, encoder_of(each[1].file)) for each in account.all_findings()],
        "advice": [each._asdict() | {"path": list(each.path)} for each in account.advice()],
        "failed_request": _failed_request(process, encoder),
        "sampling": dict(contents.record("sampling")),
        "sites": encoder.sites(account.latest_sites(), _MOST_SITES),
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
        "counters": contents.record("counters") | process.latest.details.record("counters"),
        "timeline": [reading._asdict() for reading in process.readings],
        "collections": account.collections(),
        "deaths": [_deaths(group, encoder_of) for group in account.others.deaths],
        **(_folder(account.folder, SiteEncoder(contents)) if account.folder else {"processes": []}),
    }


def _ending(process: Process) -> dict[str, Any]:
    ending = process.ending
    return {"how": ending.how, "signal": ending.signal, "exit_status": ending.witness.exit_status}


def _deaths(group: Deaths, encoder_of: Callable[[File], SiteEncoder]) -> dict[str, Any]:
    example = group.example
    line = example and example.line
    return {
        "count": len(group.victims),
        "cause": deaths.cause(group.cause),
        "memory": group.cause.is_memory,
        "path": list(example.suspect.path) if example else [],
        "location": encoder_of(example.file).location([line]) if example and line else None,
        "processes": [
            {
                "run": victim.facts.get("run", ""),
                "pid": victim.pid,
                "program": victim.program,
                "time_ns": victim.last.time_ns,
                "rss_bytes": victim.rss_bytes,
                "ending": _ending(victim),
            }
            for victim in group.victims
        ],
    }


def _folder(folder: Folder, encoder: SiteEncoder) -> dict[str, Any]:
    """The keys that a folder adds to the report."""
    run = folder.run
    return {
        "folder": folder.path,
        "processes": [_process(process, process is folder.leader, encoder) for process in run.processes],
        "merged": {
            "rss_bytes": run.rss_bytes,
            "live_bytes": sum(site.live_bytes for site in run.merged_sites),
            "sites": encoder.sites(run.merged_sites, _MOST_MERGED_SITES, only_live=True),
        },
        "older_runs": folder.runs.index(run),
    }


def _process(process: Process, reported: bool, encoder: SiteEncoder) -> dict[str, Any]:
    return {
        "pid": process.pid,
        "parent_pid": process.facts.get("parent_pid"),
        "program": process.program,
        "labels": dict(process.facts.get("labels", {})),
        "reason": process.reason,
        "reported": reported,
        "rss_bytes": process.rss_bytes,
        "limit_bytes": process.facts.get("limit_bytes"),
        "live_bytes": sum(site.live_bytes for site in process.sites),
        "sites": encoder.sites(process.sites, _SITES_EACH_PROCESS, only_live=True),
        "path": process.telling_files[0].path,
        "files": sorted(file.path for file in process.files),
    }


def _suspect(process: Process, finding: Finding, encoder: SiteEncoder) -> dict[str, Any]:
    suspect = finding.suspect
    growth = suspect.growth and {
        "bytes_per_second": ceil(suspect.growth.bytes / suspect.growth.seconds),
        "seconds": suspect.growth.seconds,
        "stop_ns": suspect.growth.stop_ns,
        "growing": suspect.is_growing,
    }
    return {
        "kind": suspect.kind,
        "pid": process.pid,
        "when": finding.when,
        "type": suspect.type,
        "retained_bytes": suspect.bytes,
        "summary": sentences.what_it_is(process, finding),
        "id": suspect.address,
        "count": suspect.count,
        "length": suspect.length,
        "bound": suspect.bound,
        "path": list(suspect.path),
        "holder_step": suspect.holder_step,
        "other_paths": copy.deepcopy(suspect.other_paths),
        "stored_at": encoder.location([suspect.stored_at]) if suspect.stored_at else None,
        "made_of": [
            {"name": each.name, "module": each.module, "count": each.objects, "bytes": each.bytes}
            for each in suspect.made_of[:_TYPES_EACH]
        ],
        "examples": list(suspect.examples),
        "growth": growth,
        "labels": [each._asdict() for each in labels_of(suspect)[:_LABELS_EACH]],
        "sites": encoder.sites(suspect.sites, _SITES_EACH, only_live=True),
    }


def _failed_request(process: Process, encoder: SiteEncoder) -> dict[str, Any] | None:
    if (request := process.failed_request) is None:
        return None
    return request._asdict() | {
        "stack": encoder.stack(request.stack),
        "location": encoder.location(request.stack),
    }

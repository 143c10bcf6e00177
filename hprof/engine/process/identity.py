"""Who this process is: its program, its run, and its place among the run's processes."""

import os
import site
import sys
import time
from collections.abc import Mapping

import hprof
from hprof.dumpfile.names import is_run_id, new_run_id
from hprof.engine.process.program import program_name
from hprof.system import proc

RUN_VARIABLE = "_HPROF_RUN"

_run: str | None = None


def begin_run() -> str:
    """The run that an ancestor passed on, else a new one. A forked child keeps its parent's."""
    global _run
    inherited = os.environ.get(RUN_VARIABLE, "")
    _run = inherited if is_run_id(inherited) else new_run_id()
    return _run


def process_facts(labels: Mapping[str, str] | None = None) -> dict[str, object]:
    """The keys of a dump's `process` record that Python knows."""
    return {
        "pid": os.getpid(),
        "parent_pid": os.getppid(),
        "run": _run or begin_run(),
        "program": program_name(),
        "python": sys.version.split()[0],
        "hprof": hprof.__version__,
        "start_ns": start_time_ns(),
        "library_paths": library_paths(),
        "labels": dict(labels or {}),
    }


def start_time_ns() -> int:
    """When this process began, or was forked; now, where /proc does not say."""
    try:
        return proc.start_time_ns()
    except (OSError, ValueError, IndexError):
        return time.time_ns()


def library_paths() -> list[str]:
    """The folders of the standard library, of installed packages, and of hprof."""
    standard = getattr(sys, "_stdlib_dir", None) or os.path.dirname(getattr(os, "__file__", ""))
    installed = [
        entry
        for entry in (*sys.path, site.USER_SITE)
        if isinstance(entry, str) and os.path.basename(entry) in ("site-packages", "dist-packages")
    ]
    return list(dict.fromkeys(filter(None, [standard, *installed, os.path.dirname(hprof.__file__)])))

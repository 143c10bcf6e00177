"""Who this process is: its program, its run, and its place among the run's processes."""

import os
import site
import sys
import time
from collections.abc import Mapping

import hprof
from hprof.dumpfile.names import is_run_id, new_run_id
from hprof.engine.process import kill_count
from hprof.engine.process.application import evidence
from hprof.engine.process.program import is_worker_of_multiprocessing, program_name
from hprof.system import proc

RUN_VARIABLE = "_HPROF_RUN"
PROGRAM_VARIABLE = "_HPROF_PROGRAM"

_run: str | None = None
_exit_status: dict[str, int] = {}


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
        "program": program(),
        "python": sys.version.split()[0] + "t" * ("t" in sys.abiflags),
        "hprof": hprof.__version__,
        "start_ns": start_time_ns(),
        "library_paths": library_paths(),
        "labels": dict(labels or {}),
        "oom_kills": kill_count.reading(),
        **changing_facts(),
    }


def program() -> str:
    """A spawned worker runs its parent's program, though it is started with `python -c`."""
    return (is_worker_of_multiprocessing() and os.environ.get(PROGRAM_VARIABLE)) or program_name()


def note_exit_status(status: object) -> None:
    """Of `os._exit`, by which a pool's workers leave. No other way out tells its status in time."""
    if type(status) is int:
        _exit_status["exit_status"] = status & 255


def is_spawned_and_unnamed() -> bool:
    """A spawned worker learns its name only when it has imported its parent's main module."""
    return sys.orig_argv[-1:] == ["--multiprocessing-fork"] and "worker" not in changing_facts()


def changing_facts() -> dict[str, object]:
    return {**_name_or_exception(), **_exit_status, **evidence.facts()}


def _name_or_exception() -> dict[str, str]:
    """The name that a pool has given this worker; or the kind of exception that is ending this process."""
    for module in ("billiard.process", "multiprocessing.process"):  # Celery's pool, and the standard one
        if name := _worker_name(module):
            return {"worker": name}  # a pool catches its worker's exceptions, so nothing is known of those
    error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    kind = MemoryError if isinstance(error, MemoryError) else type(error)
    return {"uncaught": "" if error is None else kind.__name__}


def _worker_name(module: str) -> str | None:
    """Read from the namespaces, so that no code of the program's runs."""
    process = getattr(sys.modules.get(module), "__dict__", {}).get("_current_process")
    name = getattr(process, "__dict__", {}).get("_name")
    return name[:100] if isinstance(name, str) and name != "MainProcess" else None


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
        if isinstance(entry, str) and os.path.basename(entry) in evidence.SITE_FOLDERS
    ]
    return list(dict.fromkeys(filter(None, [standard, *installed, os.path.dirname(hprof.__file__)])))

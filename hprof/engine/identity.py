"""Who this process is: its program, its run, and its place among the run's processes."""

import os
import site
import sys
import time
from collections.abc import Mapping

import hprof
from hprof.dumpfile.names import is_run_id, new_run_id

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


def program_name() -> str:
    """The script's file name or the module's name, else "python". Never an argument: those are private.

    Read from the interpreter's own command line, since `sys.argv` is not filled in when autostart runs.
    """
    words = iter(sys.orig_argv[1:])
    for word in words:
        if word == "--":
            return _script_name(next(words, "-"))
        if word == "-" or not word.startswith("-"):
            return _script_name(word)
        if word == "--check-hash-based-pycs":
            next(words, None)
        for position, letter in enumerate("" if word.startswith("--") else word):
            if letter in "cmWX":
                value = word[position + 1 :] or next(words, "")
                if letter in "cm":
                    return value if letter == "m" else "python -c"
                break
    return "python"


def _script_name(path: str) -> str:
    return "python" if path == "-" else os.path.basename(os.path.normpath(path))


def start_ticks(pid: int | str = "self") -> int:
    """When a process began, in clock ticks since boot. With its pid, this names it for good."""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return int(file.read().rpartition(b")")[2].split()[19])


def start_time_ns() -> int:
    """When this process began, or was forked; now, where /proc does not say."""
    try:
        age = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - start_ticks() * 10**9 // os.sysconf("SC_CLK_TCK")
    except (OSError, ValueError, IndexError):
        age = 0
    return time.time_ns() - max(age, 0)


def library_paths() -> list[str]:
    """The folders of the standard library, of installed packages, and of hprof."""
    standard = getattr(sys, "_stdlib_dir", None) or os.path.dirname(getattr(os, "__file__", ""))
    installed = [
        entry
        for entry in (*sys.path, site.USER_SITE)
        if isinstance(entry, str) and os.path.basename(entry) in ("site-packages", "dist-packages")
    ]
    return list(dict.fromkeys(filter(None, [standard, *installed, os.path.dirname(hprof.__file__)])))

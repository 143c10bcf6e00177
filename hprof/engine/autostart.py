"""Starts profiling with no wrapper. hprof_autostart.pth calls this when HPROF or HPROF_CONFIG is set.

Nothing heavy is imported until it is clear that this process is to be profiled.
"""

import os
import sys

from hprof.imports import own
from hprof.imports.startup import BeforeTheProgram

_OFF = ("0", "false", "no", "off")

_was_called = False


def start_from_environment() -> None:
    """Start once `site` has finished, since later .pth files may add the folders of plugins."""
    global _was_called
    if _was_called or os.environ.get("HPROF", "").strip(" \"'").lower() in _OFF:
        return
    _was_called = True  # in a virtual environment, .pth files are read twice
    site = sys.modules["site"]
    if not getattr(site.__spec__, "_initializing", False):
        _start()
        return
    execute_sitecustomize = site.execsitecustomize

    def start_and_go_on() -> None:
        vars(site)["execsitecustomize"] = execute_sitecustomize
        _start()
        execute_sitecustomize()

    vars(site)["execsitecustomize"] = start_and_go_on


def start_borrowed() -> None:
    """Start in an environment that hprof is not installed in. See borrowed/sitecustomize.py."""
    own.is_borrowed = True
    _start()


def _start() -> None:
    from hprof.engine.process.program import program_name

    if program_name() in ("hprof", "hprof.__main__") or _is_resource_tracker():
        return
    try:
        with BeforeTheProgram():
            from hprof.native import require_core

            require_core()
            from hprof.config.mistakes import forgiving
            from hprof.engine.profiler import keep_running, start

            with forgiving():
                keep_running(start())
    except Exception as error:
        # Each subinterpreter runs `site` too, and is seen from the main one. The second text is CPython's.
        if "main interpreter" in str(error) or "in subinterpreters" in str(error):
            return
        from hprof.notice import warn

        warn(f"{str(error) or type(error).__name__}; running without hprof")
        os.environ["HPROF"] = "0"  # or each child would say the same again


def _is_resource_tracker() -> bool:
    """This helper of multiprocessing holds none of the program's data, and outlives it."""
    return any(word.startswith("from multiprocessing.resource_tracker import main") for word in sys.orig_argv)

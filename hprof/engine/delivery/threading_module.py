"""Keeps the pump out of the records of `threading`, which plugins may use on it.

hprof does not import that module for its own sake, since it runs Python code in every forked child.
"""

import _thread
import os
import sys
from typing import Any

from hprof.imports import own
from hprof.native import _core


def keep_main_thread() -> None:
    """The module takes its first importer for the main thread. From Python 3.13, only for `native_id`."""
    own.amend_import("threading", _core.on_pump, _name_the_real_main_thread)


def _name_the_real_main_thread(threading: Any) -> None:
    main = threading._main_thread
    main._native_id = os.getpid()
    if sys.version_info >= (3, 13):
        return
    del threading._active[main._ident]
    # That lock opens when the pump's round ends. The module opens the main thread's itself, at exit.
    threading._shutdown_locks.discard(main._tstate_lock)
    main._tstate_lock = _thread.allocate_lock()
    main._tstate_lock.acquire()
    main._ident = _core.main_thread_ident()
    threading._active[main._ident] = main


def leave_no_dummy_thread() -> None:
    """A plugin that logs calls `threading.current_thread()`, which lists the pump there for good."""
    threading = sys.modules.get("threading")
    identifier = getattr(threading, "get_ident", _thread.get_ident)()  # gevent's differs
    getattr(threading, "_active", {}).pop(identifier, None)

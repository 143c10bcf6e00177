"""The pump and the threads that plugins start block every signal. A process that they start must not."""

import _signal  # type: ignore[import-not-found]
import time
from collections.abc import Callable

from hprof.system import proc


def borrow_main_threads() -> Callable[[], object]:
    """Block only what the main thread does, which the kernel still prefers. Returns what undoes that."""
    blocked = _blocked_by_main_thread()
    own = _signal.pthread_sigmask(_signal.SIG_SETMASK, blocked)
    return lambda: _signal.pthread_sigmask(_signal.SIG_SETMASK, own)


def _blocked_by_main_thread() -> set[int]:
    """It blocks all for a moment, down to SIGXCPU, whenever it starts a thread or a process itself."""
    blocked: set[int] = set()
    for _ in range(50):
        try:
            blocked = proc.signals_in(proc.status(), "SigBlk").intersection(_signal.valid_signals())
        except OSError:
            break
        if _signal.SIGXCPU not in blocked:
            break
        time.sleep(0.001)
    return blocked

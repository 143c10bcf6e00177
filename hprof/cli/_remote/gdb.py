"""Makes another CPython process run some code on its main thread, through gdb."""

import os
import shutil
import subprocess
import tempfile
import time

from hprof.errors import Error
from hprof.system import proc

_SETTINGS = ("auto-load off", "debuginfod enabled off", "print thread-events off", "pagination off")

# The thread may have been stopped inside malloc, so the code goes into pages of its own (0x22: anonymous).
_PREPARE = """
set language c
handle all nostop noprint pass
handle SIGINT nostop noprint pass
thread 1
set $run = (long) PyRun_SimpleString
if {condition}
set $code = ((char *(*)(long, long, int, int, int, long)) mmap)(0, {size}, 3, 0x22, -1, 0)
if (long) $code != -1
restore code binary $code
{call}
end
end
echo hprof: no error\\n
"""
_QUEUE = """if !((int (*)(long, char *)) Py_AddPendingCall)($run, $code)
echo hprof: queued\\n
end"""
_RUN_NOW = """if !(int) PyGILState_Check()
set $gil = ((int (*)(void)) PyGILState_Ensure)()
call ((int (*)(char *)) $run)($code)
call ((void (*)(int)) PyGILState_Release)($gil)
echo hprof: ran\\n
end"""


def is_installed() -> bool:
    return shutil.which("gdb") is not None


def queue(pid: int, code: str) -> None:
    """The code runs when the main thread next runs bytecode. This is safe wherever the thread is now."""
    if "hprof: queued" not in _drive(pid, code, "1", _QUEUE):
        raise Error(f"process {pid} has no room left for the call that starts hprof")


def run_if_asleep(pid: int, code: str) -> bool:
    """Run the code at once if the main thread is fast asleep without the GIL, as a signal handler would.

    A thread that waits for the GIL wakes every few milliseconds, so it is never taken for asleep.
    """
    before = _sleep_of(pid)
    time.sleep(0.3)
    if before is None or _sleep_of(pid) != before:
        return False
    return "hprof: ran" in _drive(pid, code, f"(long) $sp == {before[0]}", _RUN_NOW)


def _sleep_of(pid: int) -> tuple[str, list[list[str]]] | None:
    """The stack pointer of a main thread that is in a system call, and how often it has been woken."""
    try:
        with open(f"/proc/{pid}/syscall") as call:
            words = call.read().split()
        switches = [count for name, count in proc.status(pid).items() if "ctxt_switches" in name]
    except OSError:
        return None
    return (words[-2], switches) if len(words) > 3 else None


def _drive(pid: int, code: str, condition: str, call: str) -> str:
    """Make the call if the condition holds, and return what gdb printed."""
    with tempfile.TemporaryDirectory() as folder:
        script = _PREPARE.format(condition=condition, size=len(code.encode()) + 1, call=call)
        for name, text in (("code", code), ("script", script)):
            with open(os.path.join(folder, name), "w", encoding="utf-8") as file:
                file.write(text)
        settings = [word for setting in _SETTINGS for word in ("-iex", f"set {setting}")]
        # Ended in the middle of a call, gdb would leave the thread to crash: so it is out of Ctrl-C's reach,
        # is never killed, and writes to a file rather than a pipe that might close.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            subprocess.Popen(
                ["gdb", "-nx", "-batch", "--readnever", *settings, "-p", str(pid), "-x", "script"],
                cwd=folder,
                env=dict(os.environ, HPROF="0", LC_ALL="C"),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            ).wait()
            log.seek(0)
            output = log.read()
    if "hprof: no error" not in output:
        raise Error(_why_not(pid, output))
    return output


def _why_not(pid: int, output: str) -> str:
    if "already traced" in output:
        return f"process {pid} is already under a debugger"
    if "ptrace: " in output:
        return no_permission(pid)
    if "PyRun_SimpleString" in output or "No symbol table" in output:
        return f"process {pid} is not a Python process"
    complaints = [line for line in output.splitlines() if line and not line.startswith("[")]
    return (
        f"gdb could not make process {pid} start hprof: {complaints[-1] if complaints else 'it says nothing'}"
    )


def no_permission(pid: int) -> str:
    return (
        f"attaching to process {pid} needs the right to ptrace it: use sudo, or give the container "
        "SYS_PTRACE. A process that is started with HPROF=1 needs neither"
    )

"""Tries what a sandbox may forbid, in short-lived processes of its own."""

import os
import shutil
import subprocess
import sys
import tempfile

from hprof.cli._checkup import Finding
from hprof.config.resolve import Config

_TAKE_SNAPSHOT = """
import hprof
from hprof.native import _core
hprof.snapshot("probe.hpdump")
print("in process" if _core.counters().get("snapshot.in_process") else "forked")
"""
_FIND_KNOWN_OBJECTS = """
import hprof

class Known:
    def __init__(self):
        self.contents = bytes(4096)

def take_snapshot():
    in_frame = Known()
    hprof.snapshot("probe.hpdump")
    return {"in_frame": id(in_frame), "IN_MODULE": id(IN_MODULE[0])}

IN_MODULE = [Known() for _ in range(99)]
holders = take_snapshot()
dump = hprof.load("probe.hpdump")
found = {each.id: each for each in dump.find("__main__.Known")} if dump.has_graph else {}
if len(found) != 100:
    print(f"wrong: it has {len(found)} of the 100 objects that were made for it")
elif any(each.retained_size < 4096 for each in found.values()):
    print("wrong: it lacks the attributes of objects")
elif any(name not in " ".join(found[address].path()) for name, address in holders.items()):
    print("wrong: it lacks the variables that hold objects")
else:
    print("right")
"""
_CALL_MALLOC = """
import ctypes, hprof
with hprof.start({"oom.enabled": False}) as profiler:
    ctypes.CDLL(None).malloc(32 << 12)
    print("seen" if any(site.native and site.live_bytes for site in profiler.sampler.sites()) else "unseen")
"""
# Between two siblings, since a parent may trace its child where a stranger may not.
_TRACE = """
import ctypes, os, sys
PTRACE_SEIZE = 0x4206
libc = ctypes.CDLL(None, use_errno=True)
failed = libc.ptrace(PTRACE_SEIZE, int(sys.argv[1]), None, None)
print(os.strerror(ctypes.get_errno()) if failed else "allowed")
"""


def check_fork() -> Finding:
    answer = _ask(_TAKE_SNAPSHOT)
    if answer == "forked":
        return Finding("fork", "ok", "a snapshot was taken in a forked child")
    advice = "allow fork: raise the limit on processes (pids.max, ulimit -u), or loosen the seccomp profile"
    if answer == "in process":
        detail = "fork is refused, so snapshots are taken inside the program, which pauses for longer"
        return Finding("fork", "warn", detail, advice)
    return Finding("fork", "fail", f"a snapshot could not be taken: {answer}", advice)


def check_snapshot() -> Finding:
    answer = _ask(_FIND_KNOWN_OBJECTS, OPENBLAS_NUM_THREADS="1")  # NumPy's threads may be past a limit
    if answer == "right":
        return Finding("snapshot", "ok", "a trial dump has 100 known objects, with their sizes and owners")
    if answer.startswith("wrong: "):
        advice = "upgrade hprof, or build it from source with this Python"
        return Finding("snapshot", "fail", f"a trial dump is {answer}", advice)
    advice = "read a dump from here on another machine, and see that it has the program's objects"
    return Finding("snapshot", "warn", f"a trial dump could not be checked: {answer}", advice)


def check_native_hooks(config: Config) -> Finding:
    if config.get("sampling.native") is False:
        detail = "they are off, so memory from malloc and mmap has no allocating line"
        return Finding("native hooks", "warn", detail, "set sampling.native = true")
    answer = _ask(_CALL_MALLOC, HPROF_SAMPLING_INTERVAL="1KiB")
    if answer == "seen":
        return Finding("native hooks", "ok", "a call of malloc from C was sampled")
    cause = "a call of malloc from C was not seen" if answer == "unseen" else f"the trial failed: {answer}"
    advice = (
        "use a dynamically linked Python, and let the sandbox allow mprotect; Python objects are seen anyway"
    )
    return Finding("native hooks", "warn", cause, advice)


def check_attach() -> Finding:
    instead = "or start the program with HPROF=1, after which `hprof snapshot` needs no such right"
    try:
        with subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", "open(0).read()"], stdin=subprocess.PIPE
        ) as idle:
            answer = _ask(_TRACE, str(idle.pid))
    except OSError as error:
        answer = str(error.strerror)
    if answer != "allowed":
        advice = f"run as root with CAP_SYS_PTRACE (docker: --cap-add SYS_PTRACE){_yama_advice()}, {instead}"
        return Finding("attach", "warn", f"tracing another process is refused ({answer})", advice)
    if hasattr(sys, "remote_exec"):
        return Finding("attach", "ok", "tracing is allowed, and this Python has sys.remote_exec")
    if shutil.which("gdb"):
        return Finding("attach", "ok", "tracing is allowed, and gdb is installed")
    return Finding(
        "attach", "warn", "before Python 3.14 it needs gdb, which is missing", f"install gdb, {instead}"
    )


def _yama_advice() -> str:
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope", encoding="ascii") as scope:
            return "" if scope.read().strip() == "0" else ", set the sysctl kernel.yama.ptrace_scope to 0"
    except OSError:
        return ""


def _ask(source: str, *arguments: str, **variables: str) -> str:
    """The last line that a probe prints, or why it failed. It runs without the user's settings."""
    kept = {name: value for name, value in os.environ.items() if not name.lstrip("_").startswith("HPROF")}
    try:
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run(
                [sys.executable, "-P", "-c", source, *arguments],
                cwd=folder,
                env=kept | variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=120,
            )
    except subprocess.TimeoutExpired:
        return "it did not finish"
    except OSError as error:
        return str(error.strerror)
    lines = (done.stderr if done.returncode else done.stdout).strip().splitlines()
    return lines[-1] if lines else f"it ended with status {done.returncode}"

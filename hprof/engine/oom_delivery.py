"""Calls `hprof_oom` once for each time that memory ran out, whichever process gets to do it.

A hidden file in the output folder lists the files that plugins have heard of. It exists only where some
plugin implements the hook.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from hprof.engine import identity, output
from hprof.engine.output import OwnFile
from hprof.errors import DumpError
from hprof.hooks.events import OOMEvent

if TYPE_CHECKING:
    from hprof.hooks.manager import PluginManager

LEDGER = ".hprof-delivered"

# A dump this recent tells of the same climb as the kill, which is then no event of its own.
_SAME_CLIMB_NS = 60 * 10**9


def deliver(plugins: PluginManager, event: OOMEvent) -> None:
    """Tell of this process's own dump. It is listed afterwards: if death comes first, another will tell."""
    folder, name = os.path.split(event.dump_path or "")
    with _open_ledger(folder) if name else contextlib.nullcontext() as ledger:
        plugins.call("hprof_oom", event=event)
        if ledger is not None:
            _append(ledger, name)


def deliver_missed(
    plugins: PluginManager, folder: str, ending: tuple[str, int, bool | None] | None = None
) -> None:
    """Tell of what dead processes have left. `ending` is a run, a pid, and whether that was an OOM kill.

    Each is listed beforehand, so that a plugin which kills its process does not do so at every start.
    """
    files = output.own_files(folder)
    told = _read_ledger(folder)
    for file in files:
        name = os.path.basename(file.path)
        if (
            name in told
            or not (file.name.is_recorder or file.name.is_out_of_memory)
            or _is_alive(file, files)
        ):
            continue
        if file.size == 0:  # its process may be just about to lock it
            continue
        oom_kill = ending[2] if ending and ending[:2] == (file.name.run, file.name.pid) else None
        event = _kill_event(file, files, oom_kill) if file.name.is_recorder else _dump_event(file)
        if _claim(folder, name) and event:
            plugins.call("hprof_oom", event=event)


def deliver_after_run(run: str, pid: int, oom_kill: bool | None) -> None:
    """For `hprof run`, once its program has ended, in a process that has the run's variables.

    `oom_kill` says whether the kernel killed `pid` for memory, or is None if nobody knows. The plugins that
    implement `hprof_oom` are started for the call, and stopped after it.
    """
    from hprof.config.sources import Sources
    from hprof.engine import children, profiler
    from hprof.hooks.setup import configure

    sources = Sources.from_environment()
    plugins, config = configure(sources)
    folder = children.output_folder(children.base_folder(), config)
    files = output.own_files(folder)
    if not plugins.implements("hprof_oom") or not config.get("oom.enabled"):
        return
    if not any(file.name.is_recorder or file.name.is_out_of_memory for file in files):
        return
    others = [
        each.name for each in plugins.states() if each.state != "active" or "hprof_oom" not in each.hooks
    ]
    with profiler.start({"plugins.disable": others}) as listeners, listeners._turns.take():
        deliver_missed(listeners._plugins, folder, (run, pid, oom_kill))


def _is_alive(file: OwnFile, files: list[OwnFile]) -> bool:
    """A lock tells across containers. Without a recorder file, only this container's processes are known."""
    siblings = [other for other in files if other.name[:2] == file.name[:2]]
    if any(map(output.is_in_use, siblings)):
        return True
    if any(sibling.name.is_recorder for sibling in siblings):
        return False
    try:
        began = identity.start_ticks(file.name.pid) * 10**9 // os.sysconf("SC_CLK_TCK")
        with open(f"/proc/{file.name.pid}/statm", "rb", buffering=0) as statm:
            is_zombie = statm.read().startswith(b"0 ")
    except (OSError, ValueError, IndexError):
        return False
    age = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - began
    return not is_zombie and time.time_ns() - age <= file.modified_ns + 10**7


def _dump_event(file: OwnFile) -> OOMEvent:
    facts = _facts(file)
    return OOMEvent(str(file.name.reason), file.path, facts.get("used_bytes", 0), facts.get("limit_bytes"))


def _kill_event(recorder: OwnFile, files: list[OwnFile], oom_kill: bool | None) -> OOMEvent | None:
    from hprof.dumpfile.facts import is_at_limit

    facts = _facts(recorder)
    used, limit = facts.get("used_bytes", 0), facts.get("limit_bytes") or None
    if oom_kill is None:
        oom_kill = facts.get("reason") == "killed" and is_at_limit(facts)
    since = facts.get("time_ns", 0) - _SAME_CLIMB_NS
    has_dump = any(
        file.name[:2] == recorder.name[:2] and file.name.is_out_of_memory and file.modified_ns >= since
        for file in files
    )
    return OOMEvent("killed", recorder.path, used, limit) if oom_kill and not has_dump else None


def _facts(file: OwnFile) -> dict[str, Any]:
    from hprof.dumpfile.facts import read_facts

    try:
        return read_facts(file.path)
    except DumpError:
        return {}


@contextlib.contextmanager
def _open_ledger(folder: str) -> Iterator[int | None]:
    """None if it can't be written."""
    flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_CLOEXEC | os.O_NOFOLLOW
    try:
        ledger = os.open(os.path.join(folder, LEDGER), flags, 0o600)
    except OSError:
        yield None
        return
    try:
        yield ledger
    finally:
        with contextlib.suppress(OSError):
            fcntl.flock(ledger, fcntl.LOCK_UN)  # a child forked meanwhile would keep the lock
        with contextlib.suppress(OSError):
            os.close(ledger)


def _read_ledger(folder: str) -> set[str]:
    try:
        with open(os.path.join(folder, LEDGER), "rb", buffering=0) as ledger:
            return set(os.fsdecode(ledger.read()).split())
    except OSError:
        return set()


def _append(ledger: int, name: str) -> bool:
    line = os.fsencode(f"{name}\n")
    with contextlib.suppress(OSError):  # not every file system has locks
        fcntl.flock(ledger, fcntl.LOCK_EX)
    try:
        return os.write(ledger, line) == len(line)
    except OSError:
        return False


def _claim(folder: str, name: str) -> bool:
    """List `name`, unless another process has. Names whose files are gone are dropped now and then."""
    with _open_ledger(folder) as ledger:
        if ledger is None:
            return False
        with contextlib.suppress(OSError):
            fcntl.flock(ledger, fcntl.LOCK_EX)
        told = _read_ledger(folder)
        if name in told:
            return False
        kept = [each for each in told if os.path.lexists(os.path.join(folder, each))]
        if len(told) > 2 * len(kept) + 100:
            os.ftruncate(ledger, 0)
            return _append(ledger, "\n".join([*kept, name]))
        return _append(ledger, name)

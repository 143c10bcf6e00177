"""Calls `hprof_oom` once for each time that memory ran out, whichever process gets to do it."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING, Any

from hprof.engine.oom import delivered_list
from hprof.errors import DumpError
from hprof.hooks.events import OOMEvent
from hprof.system import output_folder, proc
from hprof.system.output_folder import OwnFile

if TYPE_CHECKING:
    from hprof.hooks.manager import PluginManager

# A dump this recent tells of the same growth as the kill, which is then no event of its own.
_SAME_INCIDENT_NS = 60 * 10**9


def deliver(plugins: PluginManager, event: OOMEvent) -> None:
    """Tell of this process's own dump. It is listed afterwards: if death comes first, another will tell."""
    folder, name = os.path.split(event.dump_path or "")
    with delivered_list.opened(folder) if name else contextlib.nullcontext() as descriptor:
        plugins.call("hprof_oom", event=event)
        if descriptor is not None:
            delivered_list.append(descriptor, name)


def deliver_missed(
    plugins: PluginManager, folder: str, ending: tuple[str, int, bool | None] | None = None
) -> None:
    """Tell of what dead processes have left. `ending` is a run, a pid, and whether that was an OOM kill.

    Each is listed beforehand, so that a plugin which kills its process does not do so at every start.
    """
    files = output_folder.own_files(folder)
    told = delivered_list.read(folder)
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
        if delivered_list.claim(folder, name) and event:
            plugins.call("hprof_oom", event=event)


def _is_alive(file: OwnFile, files: list[OwnFile]) -> bool:
    """A lock tells across containers. Without a recorder file, only this container's processes are known."""
    siblings = [other for other in files if other.name[:2] == file.name[:2]]
    if any(map(output_folder.is_in_use, siblings)):
        return True
    if any(sibling.name.is_recorder for sibling in siblings):
        return False
    try:
        began_ns = proc.start_time_ns(file.name.pid)
        is_zombie = proc.memory(file.name.pid).size == 0
    except (OSError, ValueError, IndexError):
        return False
    return not is_zombie and began_ns <= file.modified_ns + 10**7


def _dump_event(file: OwnFile) -> OOMEvent:
    facts = _facts(file)
    return OOMEvent(str(file.name.reason), file.path, facts.get("used_bytes", 0), facts.get("limit_bytes"))


def _kill_event(recorder: OwnFile, files: list[OwnFile], oom_kill: bool | None) -> OOMEvent | None:
    from hprof.dumpfile.facts import bytes_in_use, is_at_limit

    facts = _facts(recorder)
    used, limit = bytes_in_use(facts), facts.get("limit_bytes") or None
    if oom_kill is None:
        oom_kill = facts.get("reason") == "killed" and is_at_limit(facts)
    since = facts.get("time_ns", 0) - _SAME_INCIDENT_NS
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

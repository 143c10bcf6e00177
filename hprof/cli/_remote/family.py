"""Finds the profiled processes, and reads what they have recorded. No process is asked, or even woken."""

import contextlib
import os
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from hprof.cli._remote.connection import NotProfiled, Remote, has_watcher
from hprof.dumpfile.names import RECORDER_SUFFIX
from hprof.errors import Error
from hprof.system import proc

_Result = TypeVar("_Result")

# The kernel keeps a reader of a process's mappings waiting while that process is stuck in a page fault.
_PATIENCE_SECONDS = 2.0


class Member(NamedTuple):
    """`depth` counts its profiled ancestors. `own_pid` is the pid that it knows itself by."""

    pid: int
    born: int
    depth: int
    own_pid: int
    name: str
    owner: int
    rss_bytes: int
    is_stopped: bool

    @property
    def is_mine(self) -> bool:
        return os.geteuid() in (0, self.owner)


def profiled(root: int | None = None) -> list[Member]:
    """Each process, and after it those that descend from it, by any steps. With `root`, only its family."""
    if sys.platform != "linux":
        raise Error("running processes can be found only on Linux")
    children: dict[int, list[Member]] = defaultdict(list)
    everyone = _everyone()
    for member, parent in everyone.items():
        children[parent].append(member)
    pids = {member.pid for member in everyone}
    tops = [each for each, parent in everyone.items() if (each.pid == root if root else parent not in pids)]
    found = {member for member, _ in _descent(tops, children, lambda member: False)}
    chosen = {member for member in found if has_watcher(member.pid)}
    # hprof's threads are away during a fork, which a master may be in the middle of.
    others = [member for member in found - chosen if member.is_mine and member.rss_bytes]
    chosen |= {member for member, path in zip(others, in_time(recorder_of, others), strict=True) if path}
    chosen = {member for member in chosen if member.pid != os.getpid()}
    return [
        member._replace(depth=depth)
        for member, depth in _descent(tops, children, chosen.__contains__)
        if member in chosen
    ]


def family_of(process: Remote) -> list[Member]:
    """hprof need not run in the master itself. Raises Error if it runs in none of them."""
    if members := profiled(process.pid):
        return members
    process.require_profiler()  # it may only be starting
    if members := profiled(process.pid):
        return members
    raise NotProfiled(f"hprof is no longer running in process {process.pid}")


def recorder_of(member: Member) -> str | None:
    """The file that it has mapped, as it can be reached from here."""
    ending = re.escape(f".{member.own_pid}{RECORDER_SUFFIX}".encode())
    with contextlib.suppress(OSError), open(f"/proc/{member.pid}/maps", "rb") as file:
        maps = file.read()
        if RECORDER_SUFFIX.encode() in maps and (match := re.search(rb" (/.*%s)$" % ending, maps, re.M)):
            path = os.fsdecode(match[1])
            return next(filter(os.path.isfile, (f"/proc/{member.pid}/root{path}", path)), None)
    return None


def in_time(read: Callable[[Member], _Result], members: Sequence[Member]) -> list[_Result | None]:
    """None for each at which the reading got stuck."""
    results: dict[Member, _Result] = {}

    def work(member: Member) -> None:
        results[member] = read(member)

    for member in members:
        (thread := threading.Thread(target=work, args=[member], daemon=True)).start()
        thread.join(_PATIENCE_SECONDS)
    return [results.get(member) for member in members]


def _everyone() -> dict[Member, int]:
    """Each with its parent, oldest first. These files of /proc never keep a reader waiting."""
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError, KeyError, IndexError):
            status = proc.status(pid)
            member = Member(
                pid,
                proc.start_ticks(pid),
                0,
                int(status.get("NSpid", [pid])[-1]),
                " ".join(status["Name"]),
                int(status["Uid"][1]),
                int(status.get("VmRSS", [0])[0]) << 10,
                status["State"][0] in "Tt",
            )
            found.append((member, int(status["PPid"][0])))
    return dict(sorted(found, key=lambda each: (each[0].born, each[0].pid)))


def _descent(
    tops: list[Member], children: dict[int, list[Member]], counts: Callable[[Member], bool]
) -> Iterator[tuple[Member, int]]:
    pending, seen = [(member, 0) for member in reversed(tops)], set()
    while pending:
        member, depth = pending.pop()
        if member.pid not in seen:  # a pid may be used again while /proc is read
            seen.add(member.pid)
            yield member, depth
            pending += [(child, depth + counts(member)) for child in reversed(children[member.pid])]

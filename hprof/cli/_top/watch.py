"""Keeps asking each process of a service, on a thread for each, so that one that is stuck holds up no other.

The threads are daemons, since a process that is stopped may never answer.
"""

import contextvars
import functools
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from hprof.analysis.queries.service import Standing
from hprof.analysis.queries.trend import Pauses, Trend
from hprof.cli._common.my_code import unknown_names
from hprof.cli._remote.connection import Remote
from hprof.cli._remote.family import Member, family_of, profiled
from hprof.cli._remote.recorded import recorded
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.read import read_bytes
from hprof.errors import Error

_PERIOD_SECONDS = 1.0
_PAUSE_FACTOR = 10  # a slow answer makes for a long pause, so that watching costs the process little
_LONGEST_PAUSE_SECONDS = 5.0
_PAUSE_SECONDS_EACH = 0.25  # and so do many workers, so that it costs their machine little
_CHART_POINTS = 240


class Seen(NamedTuple):
    """The latest of one process. Until it has answered, its figures are those of its recorder file."""

    member: Member
    standing: Standing
    live_bytes: int | None = None
    resident_bytes: tuple[int, ...] = ()
    pauses: Pauses | None = None
    notes: tuple[str, ...] = ()
    trouble: str = ""  # why there is no newer answer
    has_answered: bool = False


class Watch:
    """`on_change` is called on any of the threads."""

    def __init__(self, pid: int, on_change: Callable[[], object] = lambda: None) -> None:
        self.ending = ""  # set once no process is left
        self._pid, self._on_change = pid, on_change
        self._seen: dict[int, Seen] = {}
        self._threads: dict[object, threading.Thread] = {}
        self._lock, self._left = threading.Lock(), threading.Event()

    def start(self, once: bool = False) -> None:
        """With `once`, workers that come later are left out."""
        self._start(None, functools.partial(self._follow_family, once))

    def stop(self) -> None:
        """Gives the threads a moment to remove their sockets."""
        self._left.set()
        deadline = time.monotonic() + _PERIOD_SECONDS
        for thread in list(self._threads.values()):
            thread.join(max(deadline - time.monotonic(), 0))

    def seen(self) -> list[Seen]:
        with self._lock:
            return list(self._seen.values())

    def _start(self, key: object, work: Callable[[], object]) -> None:
        """One thread for each key. It runs in this context, which has the names of `--my-code`."""
        alive = {name: thread for name, thread in self._threads.items() if thread.is_alive()}
        if key not in alive:
            thread = threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
            thread.start()
            self._threads = alive | {key: thread}

    def _follow_family(self, once: bool) -> None:
        try:
            master = Remote(self._pid)
            self._take_in(master)
            while not (once or self._left.wait(_PERIOD_SECONDS)):
                self._take_in(master)
        except (Error, OSError) as error:
            self.ending = str(error)
            self._on_change()

    def _take_in(self, master: Remote) -> None:
        known = {(each.member.pid, each.member.born) for each in self.seen()}
        members = profiled(master.pid)
        if not members:  # workers may outlive their master
            members = [each for each in profiled() if (each.pid, each.born) in known]
        if not members:
            members = family_of(master)
        with self._lock:
            before, self._seen = self._seen, {}
            for member in members:
                if (member.pid, member.born) in known:
                    self._seen[member.pid] = before[member.pid]._replace(member=member)
                else:
                    self._seen[member.pid] = Seen(member, Standing({"rss_bytes": member.rss_bytes}))
                    self._start((member.pid, member.born), functools.partial(self._follow, member))
        self._on_change()

    def _update(self, member: Member, **changes: Any) -> bool:
        """False once it is no longer of the family."""
        with self._lock:
            seen = self._seen.get(member.pid)
            if seen is None or seen.member.born != member.born:
                return False
            self._seen[member.pid] = seen._replace(**changes)
        self._on_change()
        return True

    def _follow(self, member: Member) -> None:
        pause = 0.0
        try:
            if file := recorded(member):
                self._update(member, **_figures(Trend(), _status_in(file, member), file))
            trend = Trend()
            remote = Remote(
                member.pid, lambda reason: self._update(member, trouble=f"Waiting for {reason}"), self._left
            )
            while not self._left.wait(pause):
                began = time.monotonic()
                status = remote.ask({"request": "status", "history": True})
                figures = _figures(trend, status, _history_in(status) or recorded(member))
                if not self._update(member, **figures, trouble="", has_answered=True):
                    return
                pause = min((time.monotonic() - began) * _PAUSE_FACTOR, _LONGEST_PAUSE_SECONDS)
                pause = max(pause, _PERIOD_SECONDS, len(self._seen) * _PAUSE_SECONDS_EACH)
        except (Error, OSError) as error:
            if not self._left.is_set():
                self._update(member, trouble=str(error))


def _history_in(status: Mapping[str, Any]) -> Contents | None:
    """An older hprof sends none, and nor does one that tracks too many blocks."""
    if not status.get("history"):
        return None
    history = read_bytes(status["history"], f"the answer of process {status['process']['pid']}")
    history.maps["process"] = status["process"] | history.record("process")
    return history


def _status_in(file: Contents, member: Member) -> dict[str, Any]:
    return {
        "process": file.record("process") | {"rss_bytes": member.rss_bytes},
        "sampling": file.record("sampling"),
        "live_bytes": int(file.table("sites")["live_bytes"].sum()),
        "collections": [],
    }


def _figures(trend: Trend, status: Mapping[str, Any], history: Contents | None) -> dict[str, Any]:
    trend.add(status, history)
    notes = unknown_names(trend.user_code.named, "what was sampled so far")
    return {
        "standing": Standing(
            status["process"], trend.outlook if history else None, trend.pace, trend.lines()
        ),
        "live_bytes": status["live_bytes"],
        "resident_bytes": tuple(trend.resident_bytes(_CHART_POINTS)),
        "pauses": trend.pauses(),
        "notes": tuple(
            notes if status["sampling"]["interval"] else ["Sampling is off there, so no lines are shown."]
        ),
    }

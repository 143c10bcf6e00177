"""What taking a snapshot is, with or without a profiler: its options, its start, and the jobs under way."""

from __future__ import annotations

import gc
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

from hprof.config.values import suggestion
from hprof.engine.own_code import own_code
from hprof.engine.process import heaps
from hprof.engine.process.siblings import workers_record
from hprof.engine.snapshot.job import Job, Progress
from hprof.engine.snapshot.options import main_code, pack_layouts, pack_settings, resolve_options
from hprof.engine.snapshot.targets import Exported, Target, open_target
from hprof.errors import ConfigError, DumpError
from hprof.hooks.events import DumpEvent
from hprof.notice import warn
from hprof.system import limits, proc

if TYPE_CHECKING:
    from hprof.config.resolve import Config
    from hprof.engine.snapshot.embedded_graph import EmbeddedGraph
    from hprof.hooks.manager import PluginManager

OnDone = Callable[[DumpEvent], object]

POLL_SECONDS = 0.05


class SnapshotTaker(ABC):
    def __init__(self) -> None:
        # Whoever takes a job out of here is the one to wait for it.
        self._running: dict[Job, OnDone | None] = {}

    def take(
        self,
        target: object,
        reason: str,
        records: bytes = b"",
        /,
        *,
        format: str | None = None,
        progress: Progress | None = None,
        on_done: OnDone | None = None,
        **given: object,
    ) -> DumpEvent:
        """As `hprof.snapshot`. `records` are encoded ones to add."""
        with own_code:
            for name, callback in (("progress", progress), ("on_done", on_done)):
                if not (callback is None or callable(callback)):
                    raise ConfigError(f"the snapshot option {name} takes a function, not {callback!r}")
            plugins, config = self._plugins_and_config()
            options = resolve_options(config, given)
            returns_early = given.get("sync") is not None and not options["sync"]
            opened = self._open(target, reason, _checked_format(plugins, format))
            try:
                job = self._start(opened, reason, options, plugins, progress, records)
            except BaseException:
                opened.close()
                raise
            self._cancel_dumps_to(opened.path)
            if returns_early and not options["sync"]:
                self._running[job] = on_done
                self._watch()
                return DumpEvent(reason, "running", opened.path, 0)
            event = self._see_through(job, on_done)
            if event.error is not None and not returns_early:
                raise DumpError(event.error) from job.failure
            return event

    def _open(self, target: object, reason: str, format_name: str | None) -> Target:
        if target is None and format_name is not None:
            raise DumpError("the output folder takes only dumps: give format= a path, a stream or a callback")
        opened = self._open_in_folder(reason) if target is None else open_target(target)
        try:
            return opened if format_name is None else Exported(opened, format_name)
        except BaseException:
            opened.close()
            raise

    def _start(
        self,
        target: Target,
        reason: str,
        options: dict[str, bool],
        plugins: PluginManager,
        progress: Progress | None,
        records: bytes,
    ) -> Job:
        self._poll()
        if options["full_gc"]:
            gc.collect()
        self._prepare(reason)
        options["sync"] = options["sync"] or not _has_room_for_a_copy()
        layouts = pack_layouts(plugins.collect("hprof_type_layouts"))
        if reason == "manual":
            records += workers_record()
        settings = pack_settings(options, self._labels(), layouts, records)
        graph = embedded_graph()
        _in_code = main_code() if reason == "exit" and options["private"] else None
        packed = graph.pack() if graph else None
        return Job(target, reason, settings, packed, options["sync"], progress)

    def _cancel_dumps_to(self, path: str | None) -> None:
        """A later snapshot to a path takes the place of an unfinished one."""
        for job in [job for job in list(self._running) if path and job.target.path == path]:
            try:
                on_done = self._running.pop(job)
            except KeyError:  # another thread is finishing it
                continue
            self._tell(job.finish() if job.wait(0) else job.cancel(), on_done)

    def _see_through(self, job: Job, on_done: OnDone | None) -> DumpEvent:
        try:
            while not job.wait(POLL_SECONDS):
                pass
        except BaseException:
            self._tell(job.cancel(), on_done)
            raise
        event = job.finish()
        self._tell(event, on_done)
        return event

    def _poll(self, until_done: bool = False) -> None:
        """Finish the jobs that nobody waits for. Their callbacks' errors have no caller to go to."""
        for job in list(self._running):
            try:
                on_done = self._running.pop(job)
            except KeyError:
                continue
            try:
                if until_done or self._has_ended(job, on_done):
                    event = self._see_through(job, on_done)
                    if event.error is not None and on_done is None:
                        warn(event.error)
            except Exception as error:
                warn(f"a snapshot's callback raised {type(error).__name__}: {error}")

    def _has_ended(self, job: Job, on_done: OnDone | None) -> bool:
        try:
            has_ended = job.wait(0)
        except BaseException:
            self._tell(job.cancel(), on_done)
            raise
        if not has_ended:
            self._running[job] = on_done
        return has_ended

    def _tell(self, event: DumpEvent, on_done: OnDone | None) -> None:
        if on_done is not None:
            on_done(event)

    def _leave_jobs_to_parent(self) -> None:
        while self._running:
            self._running.popitem()[0].target.disown()

    @abstractmethod
    def _plugins_and_config(self) -> tuple[PluginManager, Config]: ...

    @abstractmethod
    def _watch(self) -> None:
        """See that `_poll` is called until no job runs."""

    def _open_in_folder(self, reason: str) -> Target:
        raise DumpError("with no profiler running, hprof.snapshot() needs a path, a stream or a callback")

    def _labels(self) -> dict[str, str]:
        return {}

    @abstractmethod
    def _prepare(self, reason: str) -> None:
        """The last thing before the fork."""


def _checked_format(plugins: PluginManager, name: str | None) -> str | None:
    if name is None or name == "hpdump":
        return None
    known = [exporter.name for exporter in plugins.collect("hprof_exporters")]
    if name not in known:
        hint = suggestion(str(name), known) or f": there are {', '.join(['hpdump', *known])}"
        raise ConfigError(f"there is no format {name}{hint}")
    return name


def embedded_graph() -> EmbeddedGraph | None:
    """The caller keeps it until the fork, since it may be all that keeps the objects that it names."""
    if not heaps.open_heaps:
        return None
    from hprof.engine.snapshot.embedded_graph import of_open_heaps

    return of_open_heaps()


def _has_room_for_a_copy() -> bool:
    """A program that runs on beside the child may come to copy every page that it has written."""
    room = limits.headroom()
    try:
        memory = proc.memory()
    except (OSError, ValueError):
        return True
    return room is None or room > (memory.resident - memory.shared) * 1.1

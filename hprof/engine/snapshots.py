"""Takes the snapshots that Python code asks for, and keeps the core ready for those that it can't."""

from __future__ import annotations

import _thread
import atexit
import gc
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO

from hprof.config.sources import Sources
from hprof.config.values import suggestion
from hprof.engine import dump_settings, heap_list
from hprof.engine.own_code import own_code
from hprof.engine.part import Part
from hprof.errors import ConfigError, DumpError
from hprof.hooks import setup
from hprof.hooks.events import DumpEvent
from hprof.native import _core
from hprof.notice import warn

if TYPE_CHECKING:
    from hprof.config.resolve import Config
    from hprof.engine.dump_job import Job, Progress
    from hprof.engine.dump_targets import Target
    from hprof.engine.profiler import Profiler
    from hprof.hooks.manager import PluginManager

OnDone = Callable[[DumpEvent], object]

_POLL_SECONDS = 0.05


def snapshot(
    target: str | bytes | os.PathLike[str] | BinaryIO | Callable[[bytes], object] | None = None,
    **options: Any,
) -> DumpEvent:
    """Write a dump of this process to a path, a binary stream or a write callback.

    The options are those of `[dump]`, and: `format`, the name of an exporter; `progress(done, total)`,
    which is given counts of objects; `on_done(event)`. The dump is complete on return, or DumpError is
    raised. With `sync=False` the call returns after the fork, and the event's status may be "running".
    While a profiler runs, the dump has its samples, and no target means its output folder.
    """
    with own_code:
        engine = sys.modules.get("hprof.engine.profiler")
        if profiler := engine and engine.current():
            return profiler._part("snapshots").take(target, "manual", **options)  # type: ignore[no-any-return]
        if target is None:
            raise DumpError("with no profiler running, hprof.snapshot() needs a path, a stream or a callback")
        return _without_profiler.take(target, "manual", **options)


class _Taker:
    """What is the same with and without a profiler."""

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
            options = dump_settings.resolve_options(config, given)
            returns_early = given.get("sync") is not None and not options["sync"]
            opened = self._open(target, reason, _checked_format(plugins, format))
            try:
                job = self._start(opened, reason, options, plugins, progress, records)
            except BaseException:
                opened.close()
                raise
            if returns_early and not options["sync"]:
                self._running[job] = on_done
                self._watch()
                return DumpEvent(reason, "running", opened.path, 0)
            event = self._see_through(job, on_done)
            if event.error is not None and not returns_early:
                raise DumpError(event.error) from job.failure
            return event

    def _open(self, target: object, reason: str, format_name: str | None) -> Target:
        from hprof.engine.dump_targets import Exported, open_target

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
        from hprof.engine.dump_job import Job

        self._cancel_dumps_to(target.path)
        self._poll()
        if options["full_gc"]:
            gc.collect()
        self._prepare(reason)
        options["sync"] = options["sync"] or not _has_room_for_a_copy()
        layouts = dump_settings.pack_layouts(plugins.collect("hprof_type_layouts"))
        settings = dump_settings.pack_settings(options, self._labels(), layouts, records)
        graph = heap_list.graph()
        _in_code = dump_settings.main_code() if reason == "exit" and options["private"] else None
        return Job(target, reason, settings, graph and graph.pack(), options["sync"], progress)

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
            while not job.wait(_POLL_SECONDS):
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

    def _plugins_and_config(self) -> tuple[PluginManager, Config]:
        raise NotImplementedError

    def _watch(self) -> None:
        """See that `_poll` is called until no job runs."""
        raise NotImplementedError

    def _open_in_folder(self, reason: str) -> Target:
        raise NotImplementedError

    def _labels(self) -> dict[str, str]:
        return {}

    def _prepare(self, reason: str) -> None:
        pass


class _WithoutProfiler(_Taker):
    """Plugins are loaded for their layouts and formats, but not started."""

    def __init__(self) -> None:
        super().__init__()
        self._watching = _thread.allocate_lock()
        self._is_registered = False

    def _plugins_and_config(self) -> tuple[PluginManager, Config]:
        return setup.configure(Sources.from_environment())

    def _watch(self) -> None:
        if not self._is_registered:
            self._is_registered = True
            atexit.register(self._watch_until_done)
            os.register_at_fork(after_in_child=self._after_fork)
        try:
            _thread.start_new_thread(self._watch_until_done, ())
        except RuntimeError:
            self._watch_until_done()

    def _watch_until_done(self) -> None:
        import time

        with self._watching, own_code:
            while self._running:
                time.sleep(_POLL_SECONDS / 5)
                self._poll()

    def _after_fork(self) -> None:
        self._watching = _thread.allocate_lock()
        self._leave_jobs_to_parent()


_without_profiler = _WithoutProfiler()


class Snapshots(_Taker, Part):
    """Jobs that nobody waits for are finished on the pump, or else when the profiler stops."""

    def __init__(self, profiler: Profiler) -> None:
        _Taker.__init__(self)
        Part.__init__(self, profiler)
        self._stop_polling: Callable[[], object] | None = None
        self._layouts = dump_settings.pack_layouts(())
        self._known_labels: dict[str, str] = {}

    def _plugins_and_config(self) -> tuple[PluginManager, Config]:
        return self._profiler._plugins, self._profiler.config

    def _open_in_folder(self, reason: str) -> Target:
        from hprof.engine.dump_targets import InFolder

        return InFolder(self._profiler._output, reason)

    def _labels(self) -> dict[str, str]:
        return dict(self._profiler.labels)

    def _prepare(self, reason: str) -> None:
        self._profiler.spaces.refresh(reason)

    def _watch(self) -> None:
        if self._stop_polling is None and self._profiler.running:
            self._stop_polling = self._profiler.every(_POLL_SECONDS, self._poll_on_pump)

    def _poll_on_pump(self) -> None:
        self._poll()
        if not self._running and self._stop_polling is not None:
            self._stop_polling()
            self._stop_polling = None
            if self._running:  # one was started just now
                self._watch()

    def _tell(self, event: DumpEvent, on_done: OnDone | None) -> None:
        if event.status != "cancelled":
            with self._profiler._turns.take(patience=5):
                self._profiler._plugins.call("hprof_dump_written", event=event)
        super()._tell(event, on_done)

    def _ready_core(self) -> None:
        self._known_labels = self._labels()
        options = dump_settings.resolve_options(self._profiler.config, {"sync": True, "full_gc": False})
        _core.set_snapshot_settings(dump_settings.pack_settings(options, self._known_labels, self._layouts))

    def _plugins_changed(self) -> None:
        self._layouts = dump_settings.pack_layouts(self._profiler._plugins.collect("hprof_type_layouts"))
        self._ready_core()

    def _drain(self) -> None:
        if self._profiler.labels != self._known_labels:
            self._ready_core()
        if not self._profiler.running:
            self._poll(until_done=True)

    def _after_fork(self) -> None:
        self._leave_jobs_to_parent()
        self._ready_core()

    def _close(self) -> None:
        self._poll(until_done=True)


def _checked_format(plugins: PluginManager, name: str | None) -> str | None:
    if name is None or name == "hpdump":
        return None
    known = [exporter.name for exporter in plugins.collect("hprof_exporters")]
    if name not in known:
        hint = suggestion(str(name), known) or f": there are {', '.join(['hpdump', *known])}"
        raise ConfigError(f"there is no format {name}{hint}")
    return name


def _has_room_for_a_copy() -> bool:
    """A program that runs on beside the child may come to copy every page that it has written."""
    from hprof.engine import limits

    room = limits.headroom()
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            _, resident, shared, *_ = map(int, file.read().split())
    except (OSError, ValueError):
        return True
    return room is None or room > (resident - shared) * os.sysconf("SC_PAGE_SIZE") * 1.1

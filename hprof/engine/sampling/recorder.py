"""The flight recorder: a file that is always current, so that even SIGKILL leaves a report."""

from __future__ import annotations

import errno
import os

import msgpack

from hprof.dumpfile.names import dump_name, recorder_name
from hprof.engine.context import Context, Part
from hprof.engine.own_code import own_code
from hprof.engine.process import heaps, identity, kill_count, kills
from hprof.errors import Error
from hprof.native import _core
from hprof.notice import warn_once
from hprof.system import limits, output_folder

_FACTS_CAPACITY = 8000
# The core replaces these in a forked child, so they come last: see core/recorder/file.c.
_FACTS_OF_BIRTH = ("pid", "parent_pid", "start_ns")
_NAME_SECONDS = 0.25


class Recorder(Part):
    """`profiler.recorder`. Its file goes when the profiler stops.

    A forked child gets a file of its own once it has lived or grown enough, or asks for `path`.
    """

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._place: tuple[str, int] | None = None  # the folder and the budget; None while stopped
        self._noted: object = None
        self._kills_at_start = kill_count.reading()
        if identity.is_spawned_and_unnamed():
            self._stop_asking = context.every(_NAME_SECONDS, self._ask_for_name)

    def _ask_for_name(self) -> None:
        if not identity.is_spawned_and_unnamed():
            self._stop_asking()
            self._drain()

    @property
    def path(self) -> str | None:
        """The file, while there is one."""
        with own_code:
            is_there = self._place is not None and _core.make_recorder()
            self._tell_of_failure()
            name = recorder_name(self._context.output.run, os.getpid())
            return os.path.join(self._place[0], name) if self._place and is_there else None

    def start(self) -> None:
        """Make the file in the output folder. A failure is said on stderr, and stops nothing else."""
        with own_code:
            self._context.require_running()
            limits.keep_timeline(True)
            if self._place is None:
                self._open()

    def stop(self) -> None:
        """Remove the file, unless the process is ending and nothing else would tell how."""
        with own_code:
            place, self._place = self._place, None
            limits.keep_timeline(False)
            is_kept = place is not None and self._context.exiting and self._is_epilogue(place[0])
            if is_kept:
                self._record_facts()  # for the count of kills, in which a child's may now be
            _core.stop_recorder(is_kept)

    def _is_epilogue(self, folder: str) -> bool:
        """Whether only this file would tell of its copies, its master's signal, or a shortage's outcome."""
        if self._context.is_child and (
            self._tells_of_copies(folder) or kills.is_being_aborted(folder, self._context.output.run)
        ):
            return True
        if not self._context.is_child and self._has_outlived_a_kill(folder):
            return True
        counters = _core.counters()
        if not (counters["oom.dumps"] or counters["oom.failed_requests"]):
            return False
        own = self._context.output.run, os.getpid()
        names = [file.name for file in output_folder.own_files(folder) if file.name[:2] == own]
        return any(name.is_out_of_memory for name in names) and all(name.reason != "exit" for name in names)

    def _has_outlived_a_kill(self, folder: str) -> bool:
        """A killed child can't write down that the kernel's count rose, and no other process may follow."""
        before, now = self._kills_at_start, kill_count.reading()
        if not (before and now and now[1] > before[1]):
            return False
        files = output_folder.own_files(folder)
        others = (file for file in files if file.name.run == self._context.output.run)
        return any(file.name.is_recorder and file.name.pid != os.getpid() for file in others)

    def _tells_of_copies(self, folder: str) -> bool:
        """It stands in for an exit dump, which would have little but what the parent's has."""
        if not self._context.dumps_at_exit or _core.record_copied_bytes() <= kills.GROWTH_BYTES:
            return False
        if os.path.exists(os.path.join(folder, dump_name(self._context.output.run, os.getpid(), "exit"))):
            return False
        return _core.make_recorder() and _core.record_copied_bytes() > 0  # the file may be new

    def _open(self) -> None:
        output = self._context.output
        folder, budget = self._place = output.path, output.budget
        self._record_facts()
        try:
            output_folder.make_folder(folder)
            _core.start_recorder(os.fsencode(folder), output.run, budget)
        except (Error, OSError) as error:
            _core.stop_recorder(False)
            _core.count("recorder.not_opened")
            _warn(f"{folder}: {error.strerror}" if isinstance(error, OSError) else error)
        self._tell_of_failure()

    def _tell_of_failure(self) -> None:
        if (number := _core.take_recorder_error()) == errno.EDQUOT:
            _warn("disk_budget has no room for it: each takes 128KiB or more, and all may take a quarter")
        elif number:
            _warn(f"{self._context.output.path}: {os.strerror(number)}")

    def _changing_facts(self) -> tuple[dict[str, str], dict[str, str], object]:
        labels = {str(name): str(value) for name, value in dict(self._context.labels).items()}
        return labels, heaps.record(), identity.changing_facts()

    def _record_facts(self) -> None:
        labels, heap_names, _ = self._noted = self._changing_facts()
        process = identity.process_facts(labels)
        birth = {key: process.pop(key) for key in _FACTS_OF_BIRTH}
        process |= birth
        maps: dict[str, object] = {"heaps": heap_names, "process": process}
        for record, key in (
            (process, "labels"),
            (maps, "heaps"),
            (process, "application"),
            (process, "my_code"),
            (process, "library_paths"),
            (process, "program"),
        ):
            if len(_packed(maps)) > _FACTS_CAPACITY:
                del record[key]
        facts = _packed(maps)
        _core.record_facts(facts, len(facts) - len(_packed(birth)[1:]))

    def _follow_config(self) -> None:
        output = self._context.output
        if self._context.running and self._place not in (None, (output.path, output.budget)):
            self._open()

    def _drain(self) -> None:
        self._follow_config()
        if self._place is not None:
            self._tell_of_failure()
            if self._changing_facts() != self._noted:
                self._record_facts()

    def _settings_changed(self) -> None:
        self._drain()  # the config may have changed too

    def _close(self) -> None:
        self.stop()


def _warn(cause: object) -> None:
    warn_once(f"there is no flight recorder, so a kill will leave no report: {cause}")


def _packed(maps: dict[str, object]) -> bytes:
    return msgpack.packb(maps, unicode_errors="surrogatepass")  # type: ignore[no-any-return]

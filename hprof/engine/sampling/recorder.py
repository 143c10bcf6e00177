"""The flight recorder: a file that is always current, so that even SIGKILL leaves a report."""

from __future__ import annotations

import contextlib
import os

import msgpack

from hprof.engine.context import Context, Part
from hprof.engine.own_code import own_code
from hprof.engine.process import heaps, identity
from hprof.errors import DumpError, Error
from hprof.native import _core
from hprof.notice import warn_once
from hprof.system import limits, output_folder

_KIB = 1024
_SIZE = 2048 * _KIB
_SIZE_IN_MEMORY = 512 * _KIB  # on tmpfs all of the file counts against the memory limit
_LEAST_SIZE = 128 * _KIB
_FACTS_CAPACITY = 8 * _KIB


class Recorder(Part):
    """`profiler.recorder`. A forked child gets a file of its own, which goes when the profiler stops."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._path: str | None = None
        self._folder = ""
        self._noted: object = None
        self._is_wanted = False

    @property
    def path(self) -> str | None:
        """The file, while there is one."""
        return self._path

    def start(self) -> None:
        """Make the file in the output folder. A failure is said on stderr, and stops nothing else."""
        with own_code:
            self._context.require_running()
            self._is_wanted = True
            limits.keep_timeline(True)
            if self._path is None:
                self._try_to_open()

    def stop(self) -> None:
        """Remove the file."""
        with own_code:
            self._is_wanted = False
            limits.keep_timeline(False)
            self._remove()

    def _try_to_open(self) -> None:
        self._folder = self._context.output.path
        try:
            self._open()
        except (Error, OSError) as error:
            self._remove()
            _core.count("recorder.not_opened")
            cause = f"{self._folder}: {error.strerror}" if isinstance(error, OSError) else error
            warn_once(f"there is no flight recorder, so a kill will leave no report: {cause}")

    def _open(self) -> None:
        folder = self._context.output
        if folder.budget < _LEAST_SIZE:
            raise DumpError(f"it needs a disk_budget of {_LEAST_SIZE // _KIB}KiB")
        path, facts = folder.recorder_path(), self._facts()
        size = _SIZE_IN_MEMORY if output_folder.is_in_memory(self._folder) else _SIZE
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)  # of this run's earlier process with the same pid
        descriptor = output_folder.create_private(path)
        self._path = path
        try:
            _core.open_recorder(descriptor, max(_LEAST_SIZE, min(size, folder.budget // 16)), facts)
        finally:
            os.close(descriptor)
        folder.enforce_budget()

    def _remove(self) -> None:
        path, self._path = self._path, None
        _core.close_recorder()
        if path is not None:
            with contextlib.suppress(OSError):
                os.unlink(path)

    def _changing_facts(self) -> tuple[dict[str, str], dict[str, str]]:
        labels = {str(name): str(value) for name, value in dict(self._context.labels).items()}
        return labels, heaps.record()

    def _facts(self) -> bytes:
        labels, heap_names = self._noted = self._changing_facts()
        process = identity.process_facts(labels)
        maps: dict[str, object] = {"process": process, "heaps": heap_names}
        for record, key in (
            (process, "labels"),
            (maps, "heaps"),
            (process, "library_paths"),
            (process, "program"),
        ):
            if len(_packed(maps)) > _FACTS_CAPACITY:
                del record[key]
        return _packed(maps)

    def _drain(self) -> None:
        if self._is_wanted and self._context.running and self._folder != self._context.output.path:
            self._remove()
            self._try_to_open()
        elif self._path is not None and self._changing_facts() != self._noted:
            _core.record_facts(self._facts())

    def _settings_changed(self) -> None:
        self._drain()  # the config may have changed too

    def _after_fork(self) -> None:
        self._path = None
        if self._is_wanted:
            self._try_to_open()

    def _close(self) -> None:
        self.stop()


def _packed(maps: dict[str, object]) -> bytes:
    return msgpack.packb(maps, unicode_errors="surrogatepass")  # type: ignore[no-any-return]

"""The part that runs in each worker."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dask.config
from dask.typing import Key
from distributed import Worker, WorkerPlugin

import hprof
from hprof_dask._journal import Journal

NAME = "hprof"
_LIVES_KEPT = 5

_life: "_Life | None" = None


class HprofPlugin(WorkerPlugin):
    """Profiles every worker, present and future, and dumps its heap before the nanny would kill it.

    `config` holds hprof's settings, as for `hprof.start`.
    """

    name = NAME

    def __init__(self, config: Mapping[str, object] | None = None) -> None:
        self._config = _dotted(config or {})
        self._session = f"dask-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:6]}"

    def setup(self, worker: Worker) -> None:
        global _life
        if _life:
            raise hprof.Error("hprof-dask needs a process for each worker: use processes=True")
        _life = _Life(worker, self._session, self._config)

    def transition(self, key: Key, start: str, finish: str, **kwargs: Any) -> None:
        if _life and start in ("executing", "long-running") and finish != "long-running":
            with _life.worker.active_threads_lock:
                _life.journal.forget(key)

    def teardown(self, worker: Worker) -> None:
        global _life
        if _life and _life.worker is worker:
            life, _life = _life, None
            life.end()


class _Life:
    """One worker process. Its folder lies beside those of the workers that its nanny ran before it."""

    def __init__(self, worker: Worker, session: str, config: dict[str, object]) -> None:
        self.worker = worker
        seat = str(worker.nanny or worker.address)  # a nanny keeps its address when it restarts its worker
        self._who = {"seat": seat, "session": session}
        running = hprof.current()
        self._profiler = running or hprof.start()
        self._before: dict[str, object] | None = {} if running else None
        try:
            settings = _limit(worker) | config
            self._configure(settings)
            self._lives = Path(self._profiler.output_dir, session, re.sub(r"\W+", "-", seat))
            self._folder = self._lives / f"{time.time_ns()}-{os.getpid()}"
            self._folder.mkdir(parents=True)
            self._profiler.labels["dask worker"] = str(worker.name)
            self._configure({"output_dir": str(self._folder)})
            with worker.active_threads_lock:
                worker.active_threads = self.journal = Journal(self._folder, worker.active_threads)
        except BaseException:
            self._restore()
            raise
        for old in sorted(self._lives.iterdir())[:-_LIVES_KEPT]:
            shutil.rmtree(old, ignore_errors=True)
        worker.log_event(NAME, self._who | {"folder": str(self._lives)})

    def end(self) -> None:
        with self.worker.active_threads_lock:
            self.journal.close()
        self._restore()
        self.worker.log_event(NAME, self._who | {"folder": None})

    def examine(self, snapshot: bool) -> dict[str, Any]:
        """Reads the dumps in another process: the nanny would count that memory against this one."""
        if snapshot:
            self._profiler.snapshot(self._folder / "now.hpdump", sync=True)
        unprofiled = {
            name: text for name, text in os.environ.items() if not name.lstrip("_").startswith("HPROF")
        }
        command = [sys.executable, "-m", "hprof_dask._examine", *map(str, sorted(self._lives.iterdir()))]
        done = subprocess.run(command, env=unprofiled, capture_output=True, text=True, check=False)
        if done.returncode:
            cause = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
            raise hprof.Error(f"the dumps in {self._lives} could not be read: {cause}")
        lives = [
            life | {"worker": str(self.worker.name), "alive": life["folder"] == str(self._folder)}
            for life in json.loads(done.stdout)
        ]
        return self._who | {"lives": lives}

    def _configure(self, settings: dict[str, object]) -> None:
        before = self._profiler.config
        self._profiler.configure(settings)
        if self._before is not None:
            changed = {key: value for key, value in before.items() if self._profiler.config.get(key) != value}
            self._before = changed | self._before

    def _restore(self) -> None:
        """Leave a profiler that was already running as it was."""
        if self._before is None:
            self._profiler.stop()
        elif self._profiler.running:
            self._profiler.configure(self._before)


async def examine(snapshot: bool) -> dict[str, Any] | None:
    """What this worker, and those that its nanny ran before it, left. None without the plugin."""
    return await asyncio.to_thread(_life.examine, snapshot) if _life else None


def _limit(worker: Worker) -> dict[str, object]:
    """The RSS at which the nanny kills. Without one, hprof finds the container's limit by itself."""
    limit, share = worker.memory_manager.memory_limit, dask.config.get("distributed.worker.memory.terminate")
    return {"oom.limit": int(limit * share)} if worker.nanny and limit and share else {}


def _dotted(settings: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in settings.items():
        flat |= _dotted(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat

"""`hprof.start`, `hprof.current` and `Profiler`: all that programs and plugins see of the engine."""

from __future__ import annotations

import _thread
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeVar, cast, overload

from hprof.config.option import Option
from hprof.config.sources import Sources
from hprof.engine import context
from hprof.engine.leaks.part import Leaks
from hprof.engine.lifecycle import Engine
from hprof.engine.oom.guard import Guard, await_dumps
from hprof.engine.own_code import own_code
from hprof.engine.process import lifecycle_hooks
from hprof.engine.process.signals import Signals
from hprof.engine.sampling.recorder import Recorder
from hprof.engine.sampling.sampler import Sampler
from hprof.engine.sampling.stack_sampler import StackSampler
from hprof.engine.sampling.tracker import Tracker
from hprof.engine.snapshot import api  # noqa: F401 - on first use, its import would count as the program's
from hprof.engine.snapshot.snapshots import Snapshots
from hprof.engine.snapshot.spaces import Spaces
from hprof.errors import ConfigError, Error
from hprof.native import _core

if TYPE_CHECKING:
    from hprof.config.resolve import Config
    from hprof.engine.snapshot.held import HeldSnapshot
    from hprof.engine.snapshot.targets import Destination
    from hprof.hooks.events import DumpEvent

_Value = TypeVar("_Value")
_SECONDS = Option("seconds", "duration", None)

_start_locks: dict[int, _thread.RLock] = {}


def _starting() -> _thread.RLock:
    """Each process has its own lock, since the thread that held its parent's is not in it."""
    return _start_locks.setdefault(os.getpid(), _thread.RLock())


def start(config: str | os.PathLike[str] | Mapping[str, object] | None = None) -> Profiler:
    """Start profiling, and return the process's one profiler. If it runs already, `config` is applied to it.

    `config` is a config file, or settings (nested or dotted) that override the usual file and variables.
    """
    if not (config is None or isinstance(config, str | os.PathLike | Mapping)):
        raise ConfigError(f"hprof.start() takes a config file or a mapping, not {type(config).__name__}")
    with _starting(), own_code:
        if isinstance(engine := context.current, Engine):
            try:
                if config is not None:
                    engine.apply(_with_config(engine.sources, config))
            except Error:
                if engine.running:
                    raise
            if not _core.on_pump():
                engine.await_stop()
            if not engine.has_stopped:
                if config is not None:
                    engine.require_running()
                return cast(Profiler, engine.profiler)
        return start_engine(Engine(_with_config(Sources.from_environment(), config)))


def _with_config(sources: Sources, config: str | os.PathLike[str] | Mapping[str, object] | None) -> Sources:
    if config is None:
        return sources
    if isinstance(config, Mapping):
        return sources.with_settings(config)
    return Sources(config, sources.settings, sources.defaults, origin=sources.origin)


def start_engine(engine: Engine) -> Profiler:
    with _starting():
        if context.current is not None:
            raise Error("hprof runs in this process already")
        engine.start(profiler := Profiler(engine))
        return profiler


def start_attached(file: str | None, assignments: list[str]) -> None:
    """What `hprof attach` makes the process call, with its `-c` and `--set`."""
    with _starting(), own_code:
        if context.current is None:
            keep_running(start_engine(Engine(Sources.from_command_line(file, assignments))))


def keep_running(profiler: Profiler) -> None:
    """For a profiler that was started from outside the program, whose `with` blocks must not stop it."""
    profiler._holders += 1


def current() -> Profiler | None:
    """The running profiler, if there is one."""
    return cast(Profiler, engine.profiler) if isinstance(engine := context.current, Engine) else None


def _checked_callback(callback: Callable[[], object]) -> Callable[[], object]:
    if not callable(callback):
        raise Error(f"a callback is a function, not {callback!r:.80}")
    return callback


class _OfEngine(Generic[_Value]):
    """An attribute of a profiler that is its engine's attribute of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, profiler: Profiler | None, owner: type | None = None) -> _Value:
        with own_code:  # which catches up with a fork
            return cast(_Value, self if profiler is None else getattr(profiler._engine, self._name))

    def __set__(self, profiler: Profiler, value: _Value) -> None:
        with own_code:
            setattr(profiler._engine, self._name, value)


class Profiler:
    """What `hprof.start()` returns and plugins are given. Any thread may use it.

    Leaving the outermost `with` block stops it, unless it was started from outside, as by `hprof run`.
    `exiting` is true while it stops because the process ends, `is_child` is true in all but a run's first
    process, and `labels` go into every dump.
    """

    config: _OfEngine[Config] = _OfEngine()
    exiting: _OfEngine[bool] = _OfEngine()
    is_child: _OfEngine[bool] = _OfEngine()
    labels: _OfEngine[dict[str, str]] = _OfEngine()

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._holders = 0  # the open `with` blocks, and whoever started it from outside the program

    def __enter__(self) -> Self:
        self._holders += 1
        return self

    def __exit__(self, *exception: object) -> None:
        self._holders -= 1
        if not self._holders:
            self.stop()

    @property
    def running(self) -> bool:
        return self._engine.running

    @property
    def output_dir(self) -> str:
        """The output folder, as an absolute path. It is made when the first file is."""
        return self._engine.output.path

    @property
    def sampler(self) -> Sampler:
        return self._engine.part(Sampler)

    @property
    def recorder(self) -> Recorder:
        return self._engine.part(Recorder)

    @property
    def tracker(self) -> Tracker:
        return self._engine.part(Tracker)

    @property
    def guard(self) -> Guard:
        return self._engine.part(Guard)

    @property
    def leaks(self) -> Leaks:
        return self._engine.part(Leaks)

    @property
    def spaces(self) -> Spaces:
        return self._engine.part(Spaces)

    @property
    def stack_sampler(self) -> StackSampler:
        return self._engine.part(StackSampler)

    def stop(self) -> None:
        """Deliver pending events, stop every plugin, and take hprof's hooks and threads away."""
        self._engine.stop()

    def configure(self, settings: Mapping[str, object]) -> None:
        """Change options now, above the file and variables. After a ConfigError nothing has changed."""
        if not isinstance(settings, Mapping):
            raise ConfigError(f"configure() takes a mapping of settings, not {type(settings).__name__}")
        with self._engine.lock.hold():
            self._engine.apply(self._engine.sources.with_settings(settings))

    def add_plugin(self, plugin: object, name: str | None = None) -> str:
        """Start a module, object or class that has hook implementations, and return its name."""
        return self._engine.add_plugin(plugin, name)

    def remove_plugin(self, plugin: object) -> None:
        """Stop a plugin, given by name or as itself. It first gets the events that are pending."""
        self._engine.remove_plugin(plugin)

    def counters(self) -> dict[str, int]:
        """How much was taken, dropped or failed in this process, by name."""
        with own_code:
            return _core.counters()

    def flush(self) -> None:
        """Deliver pending events to plugins now, on this thread."""
        await_dumps()
        self._engine.flush()

    def every(self, seconds: float | str, callback: Callable[[], object]) -> Callable[[], None]:
        """Call `callback` on the pump at this interval, in forked children too. Returns what cancels it."""
        with own_code:
            return self._engine.every(_SECONDS.parse(seconds), _checked_callback(callback))

    def before_exit(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Call back once the threads have ended, before any `atexit` handler. Returns what cancels that."""
        self._engine.require_running()
        return lifecycle_hooks.before_exit(callback)

    def on_signal(self, number: int, callback: Callable[[], object]) -> Callable[[], None]:
        """Call `callback` on the pump after this signal arrives. Returns a function that cancels."""
        with own_code:
            return self._engine.part(Signals).listen(number, _checked_callback(callback))

    @overload
    def snapshot(
        self, target: str | None = None, reason: str = "manual", *, held: Literal[True]
    ) -> HeldSnapshot: ...

    @overload
    def snapshot(self, target: Destination = None, reason: str = "manual", **options: Any) -> DumpEvent: ...

    def snapshot(
        self, target: Destination = None, reason: str = "manual", **options: Any
    ) -> DumpEvent | HeldSnapshot:
        """As `hprof.snapshot`. With no target, the dump goes into the output folder, named after `reason`.

        With `held=True` the process only forks, and the result decides whether the dump is ever written.
        """
        if not (isinstance(reason, str) and reason):
            raise ConfigError(f'a snapshot\'s reason is a word such as "manual", not {reason!r:.80}')
        if self._engine.has_stopped:  # a plugin may still dump from its `hprof_stop`
            self._engine.require_running()
        if options.pop("held", False):
            if options:
                raise ConfigError(f"a held snapshot has the config's options, and takes no {min(options)}")
            return self._engine.part(Snapshots).hold(target, reason)
        return self._engine.part(Snapshots).take(target, reason, **options)

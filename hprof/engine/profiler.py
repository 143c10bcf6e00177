"""The process's profiler: it owns the config, the plugins and the engine's parts, from start to stop."""

from __future__ import annotations

import _thread
import os
import time
from _thread import get_ident
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

from hprof.config.option import Option
from hprof.config.resolve import Config, changed_keys
from hprof.config.sources import Sources
from hprof.engine import children, identity, process_events
from hprof.engine.live_config import LiveConfig
from hprof.engine.output import Output
from hprof.engine.own_code import own_code
from hprof.engine.parts import Parts
from hprof.engine.pump import Pump
from hprof.engine.turns import Turns
from hprof.errors import ConfigError, Error
from hprof.hooks import setup
from hprof.native import _core

if TYPE_CHECKING:
    from hprof.engine.guard import Guard
    from hprof.engine.recorder import Recorder
    from hprof.engine.sampler import Sampler
    from hprof.engine.snapshots import Destination
    from hprof.engine.spaces import Spaces
    from hprof.engine.stack_sampler import StackSampler
    from hprof.engine.tracker import Tracker
    from hprof.hooks.events import DumpEvent

_PATIENCE_AT_STOP = 2.0
_PATIENCE_WITH_A_CHANGE = 10.0
_PATIENCE_AT_EXIT = 30.0
_SECONDS = Option("seconds", "duration", None)

_current: Profiler | None = None
_starting = _thread.RLock()


def _renew_lock() -> None:
    """The thread that held it is not in a forked child."""
    global _starting
    _starting = _thread.RLock()


os.register_at_fork(after_in_child=_renew_lock)


def start(config: str | os.PathLike[str] | Mapping[str, object] | None = None) -> Profiler:
    """Start profiling, and return the process's one profiler. If it runs already, `config` is applied to it.

    `config` is a config file, or settings (nested or dotted) that override the usual file and variables.
    """
    if not (config is None or isinstance(config, str | os.PathLike | Mapping)):
        raise ConfigError(f"hprof.start() takes a config file or a mapping, not {type(config).__name__}")
    with _starting, own_code:
        if profiler := _current:
            try:
                if config is not None:
                    profiler._apply(_with_config(profiler._sources, config))
            except Error:
                if profiler.running:
                    raise
            if not _core.on_pump():
                profiler._await_stop()
            if profiler._state != "stopped":
                if config is not None:
                    profiler._require_running()
                return profiler
        return _start(_with_config(Sources.from_environment(), config))


def _with_config(sources: Sources, config: str | os.PathLike[str] | Mapping[str, object] | None) -> Sources:
    if config is None:
        return sources
    if isinstance(config, Mapping):
        return sources.with_settings(config)
    return Sources(config, sources.settings, sources.defaults, origin=sources.origin)


def start_attached(file: str | None, assignments: list[str]) -> None:
    """What `hprof attach` makes the process call, with its `-c` and `--set`."""
    with _starting, own_code:
        if _current is None:
            _start(Sources.from_command_line(file, assignments))._holders += 1


def current() -> Profiler | None:
    """The running profiler, if there is one."""
    return _current


def _start(sources: Sources) -> Profiler:
    global _current
    _current = profiler = Profiler(sources)
    try:
        profiler._start()
    except BaseException:
        profiler.stop()
        raise
    return profiler


def _checked_callback(callback: Callable[[], object]) -> Callable[[], object]:
    if not callable(callback):
        raise Error(f"a callback is a function, not {callback!r:.80}")
    return callback


class Profiler:
    """What `hprof.start()` returns and plugins are given.

    Leaving the outermost `with` block stops it, unless it was started from outside, as by `hprof run`.
    Any thread may use it. `exiting` is true while it stops because the process ends, `is_child` is true
    in all but a run's first process, and `labels` go into every dump.
    """

    config: Config

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._pump = Pump(self)
        self._live_config = LiveConfig(self._pump, lambda: self._apply(self._sources))
        self._live_config.watch(sources.file)
        self._plugins, self.config = setup.configure(sources)
        self._plugins.count = _core.count
        self._plugins.on_set_aside = self._set_aside
        self.exiting = False
        self.is_child = children.has_profiled_ancestor()
        self.labels: dict[str, str] = {}
        self._run = identity.begin_run()
        self._folder = children.base_folder()
        self._inheritance = children.Inheritance(self._run, self._folder)
        self._output = Output(self)
        self._parts = Parts(self)
        self._turns = Turns()
        self._changes = Turns()  # keeps a stop from beginning in the middle of a change of config
        self._state = "running"  # then "stopping", then "stopped"
        self._holders = 0  # the open `with` blocks, and whoever started it from outside the program
        self._stopper: int | None = None
        self._drainer: object = None
        self._plugins_were_set_aside = False

    def __enter__(self) -> Self:
        self._holders += 1
        return self

    def __exit__(self, *exception: object) -> None:
        self._holders -= 1
        if not self._holders:
            self.stop()

    @property
    def running(self) -> bool:
        return self._state == "running"

    @property
    def output_dir(self) -> str:
        """The output folder, as an absolute path. It is made when the first file is."""
        return children.output_folder(self._folder, self.config)

    @property
    def sampler(self) -> Sampler:
        return self._part("sampler")  # type: ignore[no-any-return]

    @property
    def recorder(self) -> Recorder:
        return self._part("recorder")  # type: ignore[no-any-return]

    @property
    def tracker(self) -> Tracker:
        return self._part("tracker")  # type: ignore[no-any-return]

    @property
    def guard(self) -> Guard:
        return self._part("guard")  # type: ignore[no-any-return]

    @property
    def spaces(self) -> Spaces:
        return self._part("spaces")  # type: ignore[no-any-return]

    @property
    def stack_sampler(self) -> StackSampler:
        return self._part("stack_sampler")  # type: ignore[no-any-return]

    def stop(self) -> None:
        """Deliver pending events, stop every plugin, and take hprof's hooks and threads away."""
        self._stop(exiting=False)

    def configure(self, settings: Mapping[str, object]) -> None:
        """Change options now, above the file and variables. After a ConfigError nothing has changed."""
        if not isinstance(settings, Mapping):
            raise ConfigError(f"configure() takes a mapping of settings, not {type(settings).__name__}")
        with self._turns.take():
            self._apply(self._sources.with_settings(settings))

    def add_plugin(self, plugin: object, name: str | None = None) -> str:
        """Start a module, object or class that has hook implementations, and return its name."""
        with self._turns.take():
            self._require_running()
            self.flush()
            name = self._plugins.add(plugin, name)
            try:
                self._apply(self._sources, added=name)
            except ConfigError:
                self._plugins.remove(name)
                raise
            return name

    def remove_plugin(self, plugin: object) -> None:
        """Stop a plugin, given by name or as itself. It first gets the events that are pending."""
        with self._turns.take():
            self._require_running()
            self._remove(self._plugins.name_of(plugin), "removed")

    def counters(self) -> dict[str, int]:
        """How much was taken, dropped or failed in this process, by name."""
        with own_code:
            return _core.counters()

    def flush(self) -> None:
        """Deliver pending events to plugins now, on this thread."""
        with self._turns.take() as is_alone:
            if is_alone:
                self._drain()

    def every(self, seconds: float | str, callback: Callable[[], object]) -> Callable[[], None]:
        """Call `callback` on the pump at this interval, in forked children too. Returns what cancels it."""
        with own_code:
            return self._pump.every(_SECONDS.parse(seconds), _checked_callback(callback))

    def before_exit(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Call back once the threads have ended, before any `atexit` handler. Returns what cancels that."""
        self._require_running()
        return process_events.before_exit(callback)

    def on_signal(self, number: int, callback: Callable[[], object]) -> Callable[[], None]:
        """Call `callback` on the pump after this signal arrives. Returns a function that cancels."""
        with own_code:
            return self._part("signals").listen(number, _checked_callback(callback))  # type: ignore[no-any-return]

    def snapshot(self, target: Destination = None, reason: str = "manual", **options: Any) -> DumpEvent:
        """As `hprof.snapshot`. With no target, the dump goes into the output folder, named after `reason`."""
        if not (isinstance(reason, str) and reason):
            raise ConfigError(f'a snapshot\'s reason is a word such as "manual", not {reason!r:.80}')
        if self._state == "stopped":
            self._require_running()
        return self._part("snapshots").take(target, reason, **options)  # type: ignore[no-any-return]

    def _part(self, name: str) -> Any:
        return self._parts.get(name)

    def _require_running(self) -> None:
        if not self.running:
            raise Error("this profiler has stopped; hprof.start() gives a new one")

    def _start(self) -> None:
        with self._turns.take():
            process_events.follow(self)
            self._inheritance.offer(self._sources)
            self._parts.make_essential()
            self._parts.tell("_plugins_changed")
            self._plugins.call("hprof_start", profiler=self)
        if self.running:
            self._pump.start()

    def _stop(self, exiting: bool) -> None:
        with self._changes.take(_PATIENCE_WITH_A_CHANGE):
            if is_first := self.running:
                self._state, self.exiting, self._stopper = "stopping", exiting, get_ident()
        if not is_first:
            if exiting:
                self._await_stop()
            return
        try:
            self._pump.stop()
            with self._turns.take(_PATIENCE_AT_STOP):
                try:
                    self._drain()
                    self._plugins.call("hprof_stop", profiler=self)
                    self._drain()
                finally:
                    self._parts.tell("_close", reverse=True)
        finally:
            self._end()

    def _end(self) -> None:
        """Another thread may start the next profiler as soon as this one is not current."""
        global _current
        if not self.exiting:
            self._inheritance.withdraw()
        self._state, _current = "stopped", None
        process_events.unfollow(self)

    def _await_stop(self) -> None:
        """The process must not end under another thread that is stopping the profiler, and may be dumping."""
        deadline = time.monotonic() + _PATIENCE_AT_EXIT
        while (
            self._state == "stopping"
            and self._stopper not in (get_ident(), None)
            and time.monotonic() < deadline
        ):
            time.sleep(0.01)

    def _apply(self, sources: Sources, added: str | None = None) -> None:
        """Bring the config and the plugins in line with `sources`."""
        with self._turns.take(), self._changes.take():
            self._require_running()
            self._drain()
            config, loaded, disabled = setup.reconfigure(self._plugins, sources)
            for name in disabled:
                self._remove(name, "disabled")
            changed = changed_keys(self.config, config)
            self._sources, self.config = sources, config
            self._inheritance.offer(sources)
            self._live_config.watch(sources.file)
            self._parts.tell("_plugins_changed")
            for name in reversed(self._plugins.active()):
                if name == added or name in loaded:
                    self._plugins.call_one(name, "hprof_start", profiler=self)
                elif changed:
                    self._plugins.call_one(name, "hprof_reconfigure", profiler=self, changed=changed)

    def _remove(self, name: str, state: str) -> None:
        self._drain()
        self._plugins.call_one(name, "hprof_stop", profiler=self)
        if name in self._plugins.active():
            self._plugins.remove(name, state)
        self._parts.tell("_plugins_changed")

    def _set_aside(self, name: str) -> None:
        """The plugin is still registered here, so the parts hear of it in the next round."""
        if self.running:
            self._plugins.call_one(name, "hprof_stop", profiler=self)
        self._plugins_were_set_aside = True
        _core.wake_pump()

    def _drain(self) -> None:
        if self._drainer or self._state == "stopped":  # a plugin may call flush() from its hook
            return
        self._drainer = this = object()
        try:
            if self._plugins_were_set_aside:
                self._plugins_were_set_aside = False
                self._parts.tell("_plugins_changed")
            self._plugins.finish_delivery()
            self._parts.tell("_drain")
        finally:
            if self._drainer is this:
                self._drainer = None

    def _revoke_turn(self) -> None:
        """The thread whose turn it is will not come back."""
        self._drainer, self._plugins_were_set_aside = None, True
        self._turns.revoke()
        self._changes.revoke()

    def _after_fork(self) -> None:
        is_left_stopping = self._state == "stopping" and self._stopper != get_ident()
        self._revoke_turn()
        self.is_child, self._stopper = True, None
        self._plugins.after_fork()
        if self.running:
            with self._turns.take():
                self._parts.tell("_after_fork")
                self._plugins.call("hprof_fork", profiler=self)
            self._pump.start()
        elif is_left_stopping:
            with self._turns.take():
                self._parts.tell("_after_fork")
                self._parts.tell("_close", reverse=True)
            self._end()

    def _before_exec(self) -> Callable[[], object]:
        """Stop the plugins, so that no file is left that reads as a kill. Returns what undoes that."""
        with self._turns.take(_PATIENCE_AT_STOP):
            self._drain()
            self._plugins.call("hprof_stop", profiler=self)
        return self._after_failed_exec

    def _after_failed_exec(self) -> None:
        with self._turns.take():
            self._plugins.call("hprof_start", profiler=self)

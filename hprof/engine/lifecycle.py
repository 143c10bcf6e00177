"""A profiler's life: its start, changes of config and plugins, forks and execs, and its stop."""

from __future__ import annotations

import contextlib
import time
from _thread import get_ident
from collections.abc import Callable
from typing import Literal

from hprof.config.resolve import changed_keys
from hprof.config.sources import Sources
from hprof.engine import context
from hprof.engine.config_watcher import ConfigWatcher
from hprof.engine.context import PartType
from hprof.engine.control import pool_exit
from hprof.engine.control.listener import RequestListener
from hprof.engine.delivery.code_events import CodeRelay
from hprof.engine.delivery.events import EventRelay
from hprof.engine.delivery.pump import Pump
from hprof.engine.lock import BusyError, EngineLock
from hprof.engine.own_code import own_code
from hprof.engine.process import identity, inheritance, kills, lifecycle_hooks
from hprof.engine.process.fork_timing import ForkTiming
from hprof.engine.process.sent_signals import Sent
from hprof.engine.registry import PartRegistry
from hprof.engine.snapshot.snapshots import Snapshots
from hprof.engine.snapshot.spaces import Spaces
from hprof.errors import ConfigError, Error
from hprof.hooks import setup
from hprof.native import _core
from hprof.notice import warn
from hprof.system.output_folder import OutputFolder

# Every profiler has these. The other parts are made when a plugin asks for them.
_ESSENTIAL_PARTS = (EventRelay, CodeRelay, Snapshots, Spaces, RequestListener, ForkTiming)

_PATIENCE_AT_EXIT = 30.0


class Engine:
    """What is behind a `Profiler`. To its parts it is a `Context`, and to `lifecycle_hooks` a `Listener`."""

    profiler: object
    """What plugins are given as `profiler`, from the start on."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self._pump = Pump(self, self._drain, self._revoke_locks)
        self._config_watcher = ConfigWatcher(self._pump, lambda: self.apply(self.sources))
        self._config_watcher.watch(sources.file)
        self.plugins, self.config = setup.configure(sources)
        self.plugins.count = _core.count
        self.plugins.on_set_aside = self._stop_failed_plugin
        self.exiting = False
        self.is_child = inheritance.has_profiled_ancestor()
        self.labels: dict[str, str] = {}
        run, base = identity.begin_run(), inheritance.base_folder()
        self._inheritance = inheritance.Inheritance(run, base)
        self.output = OutputFolder(base, run, lambda: self.config)
        self._parts = PartRegistry(self)
        self.lock = EngineLock(self._pump.check_thread)
        # This one keeps a stop from beginning in the middle of the start, or of a change of config.
        self._change_lock = EngineLock(self._pump.check_thread)
        self.plugins.on_return = self._regain_locks
        self._state: Literal["running", "stopping", "stopped"] = "running"
        self._stopping_thread: int | None = None
        self._drain_token: object = None
        self._plugins_were_set_aside = False

    @property
    def running(self) -> bool:
        return self._state == "running"

    @property
    def has_stopped(self) -> bool:
        return self._state == "stopped"

    @property
    def dumps_at_exit(self) -> bool:
        # The engine's one use of a plugin's option: no public call says that a plugin will dump at exit.
        return bool(self.config.get("dump.at_exit"))

    def require_running(self) -> None:
        if not self.running:
            raise Error("this profiler has stopped; hprof.start() gives a new one")

    def part(self, kind: type[PartType]) -> PartType:
        return self._parts.get(kind)

    def every(self, seconds: float, callback: Callable[[], object]) -> Callable[[], None]:
        with own_code:
            return self._pump.every(seconds, callback)

    def flush(self) -> None:
        with contextlib.suppress(BusyError), self.lock.hold():
            self._drain()

    def settings_changed(self) -> None:
        with self.lock.hold():
            self._parts.settings_changed()

    def _drain(self) -> None:
        if self._drain_token or self.has_stopped:  # a plugin may call flush() from its hook
            return
        self._drain_token = token = object()
        try:
            if self._plugins_were_set_aside:
                self._plugins_were_set_aside = False
                self._parts.settings_changed()
            if self.running:
                self._config_watcher.notice_change()
            self.plugins.finish_delivery()
            self._parts.drain()
        finally:
            if self._drain_token is token:
                self._drain_token = None

    def _revoke_locks(self, thread: int) -> None:
        """It hangs in a plugin, which has been set aside."""
        self._drain_token, self._plugins_were_set_aside = None, True
        self.lock.revoke(thread)
        self._change_lock.revoke(thread)

    def _regain_locks(self) -> None:
        self.lock.regain()
        self._change_lock.regain()

    # Start and stop.

    def start(self, profiler: object) -> None:
        self.profiler, context.current = profiler, self
        try:
            with self.lock.hold(), self._change_lock.hold():
                _core.follow_process(True)
                lifecycle_hooks.follow(self)
                self._inheritance.offer(self.sources)
                for kind in _ESSENTIAL_PARTS:
                    self.part(kind)
                self._parts.settings_changed()
                self.plugins.call("hprof_start", profiler=profiler)
            if self.running:
                self._pump.start()
        except BaseException:
            self.stop()
            raise

    def stop(self, exiting: bool = False) -> None:
        with self._change_lock.hold(is_urgent=True):
            if is_first := self.running:
                self._state, self.exiting, self._stopping_thread = "stopping", exiting, get_ident()
                _core.tell_of_forks_at_once(True)  # a child would have to finish the stop
        if not is_first:
            if exiting:
                self.await_stop()
            return
        try:
            self._pump.stop()
            with self.lock.hold(is_urgent=True):
                try:
                    self._drain()
                    self.plugins.call("hprof_stop", profiler=self.profiler)
                    self._drain()
                finally:
                    self._parts.close()
        finally:
            self._finish_stop()

    def stop_for_exit(self) -> None:
        try:
            self.stop(exiting=True)
        except BusyError as error:
            warn(f"plugins are not told of the exit: {error}")

    def await_stop(self) -> None:
        """The process must not end under another thread that is stopping the profiler, and may be dumping."""
        deadline = time.monotonic() + _PATIENCE_AT_EXIT
        while (
            self._state == "stopping"
            and self._stopping_thread not in (get_ident(), None)
            and time.monotonic() < deadline
        ):
            time.sleep(0.01)

    def _finish_stop(self) -> None:
        """Another thread may start the next profiler as soon as this one is not current."""
        if not self.exiting:
            self._inheritance.withdraw()
        self._config_watcher.watch(None)
        _core.follow_process(False)
        self._state, context.current = "stopped", None
        lifecycle_hooks.unfollow(self)

    # Changes of config and plugins.

    def apply(self, sources: Sources, added: str | None = None) -> None:
        """Bring the config and the plugins in line with `sources`, and start the plugin that was `added`."""
        with self.lock.hold(), self._change_lock.hold():
            self.require_running()
            self._drain()
            config, loaded, disabled = setup.reconfigure(self.plugins, sources)
            for name in disabled:
                self._remove(name, "disabled")
            changed = changed_keys(self.config, config)
            self.sources, self.config = sources, config
            self._inheritance.offer(sources)
            self._config_watcher.watch(sources.file)
            self._parts.settings_changed()
            for name in reversed(self.plugins.active()):
                if name == added or name in loaded:
                    self.plugins.call_one(name, "hprof_start", profiler=self.profiler)
                elif changed:
                    self.plugins.call_one(name, "hprof_reconfigure", profiler=self.profiler, changed=changed)

    def add_plugin(self, plugin: object, name: str | None) -> str:
        with self.lock.hold():
            self.require_running()
            self.flush()
            name = self.plugins.add(plugin, name)
            try:
                self.apply(self.sources, added=name)
            except ConfigError:
                self.plugins.remove(name)
                raise
            return name

    def remove_plugin(self, plugin: object) -> None:
        with self.lock.hold():
            self.require_running()
            self._remove(self.plugins.name_of(plugin), "removed")

    def _remove(self, name: str, state: str) -> None:
        self._drain()
        self.plugins.call_one(name, "hprof_stop", profiler=self.profiler)
        if name in self.plugins.active():
            self.plugins.remove(name, state)
        self._parts.settings_changed()

    def _stop_failed_plugin(self, name: str) -> None:
        """The plugin is still registered here, so the parts hear of it in the next round."""
        if self.running:
            self.plugins.call_one(name, "hprof_stop", profiler=self.profiler)
        self._plugins_were_set_aside = True
        _core.wake_pump()

    # What the process does.

    def after_fork(self, forked_in_own_code: bool) -> None:
        is_left_stopping = self._state == "stopping" and not (
            forked_in_own_code and self._stopping_thread == get_ident()
        )
        self._drain_token, self._plugins_were_set_aside = None, True
        self.lock.after_fork(forked_in_own_code)
        self._change_lock.after_fork(forked_in_own_code)
        self.is_child, self._stopping_thread = True, None
        self.plugins.after_fork()
        if self.running:
            with self.lock.hold():
                self._parts.after_fork()
                self.plugins.call("hprof_fork", profiler=self.profiler)
            self._pump.start()
        elif is_left_stopping:
            with self.lock.hold():
                self._parts.after_fork()
                self._parts.close()
            self._finish_stop()

    def before_exec(self) -> Callable[[], object] | None:
        """Stop the plugins, so that no file is left that reads as a kill. Returns what undoes that."""
        with contextlib.suppress(BusyError), self.lock.hold(is_urgent=True):
            self._drain()
            self.plugins.call("hprof_stop", profiler=self.profiler)
            return self._after_failed_exec
        return None

    def _after_failed_exec(self) -> None:
        with contextlib.suppress(BusyError), self.lock.hold():
            self.plugins.call("hprof_start", profiler=self.profiler)

    def before_kill(self, sent: Sent) -> Callable[[], object]:
        with own_code:
            if self.dumps_at_exit:
                pool_exit.await_exit_dump(self.output, sent)
            return kills.before_kill(self.output.path, self.output.run, sent)

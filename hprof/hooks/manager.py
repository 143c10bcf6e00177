"""The plugin manager: pluggy, with every implementation guarded."""

from _thread import RLock, get_ident
from collections.abc import Callable, Collection
from typing import Any

import pluggy

from hprof.config.core import CORE_OPTIONS
from hprof.config.file import normal_name
from hprof.config.mistakes import tell_once
from hprof.config.option import Option, check_declaration
from hprof.config.values import suggestion
from hprof.errors import Error
from hprof.hooks import specs
from hprof.hooks.discovery import find_entry_points
from hprof.hooks.guarded import GuardedCall, Plugin

_HOOKS = tuple(name for name in vars(specs) if name.startswith("hprof_"))


class PluginManager:
    """Any thread may call hooks and change plugins. The lock guards changes; no hook runs under it.

    The engine may set `count` to keep counters, `on_set_aside` to stop a plugin that failed, and `on_return`
    to hear whenever a plugin's code has returned. Only a manager `for_analysis` loads the plugins that are.
    """

    def __init__(self, for_analysis: bool = False) -> None:
        self._for_analysis = for_analysis
        self._pluggy = pluggy.PluginManager("hprof")
        self._pluggy.add_hookspecs(specs)
        self._plugins: dict[str, Plugin] = {}
        self._lock = RLock()
        self._deliveries: dict[int, GuardedCall] = {}  # the call of an event hook that each thread is in
        self._held_up: GuardedCall | None = None
        self.count: Callable[[str, int], None] = lambda name, amount: None
        self.on_set_aside: Callable[[str], None] = lambda name: None
        self.on_return: Callable[[], None] = lambda: None

    def after_fork(self) -> None:
        self._lock, self._deliveries, self._held_up = RLock(), {}, None

    def call(self, hook: str, **arguments: Any) -> list[Any]:
        """The results that are not None, last plugin first. Never raises for a plugin's fault."""
        return self._call(hook, arguments, lambda plugin: plugin.state == "active")

    def call_one(self, name: str, hook: str, **arguments: Any) -> list[Any]:
        """Call one plugin, even as it is being set aside."""
        return self._call(hook, arguments, lambda plugin: plugin.name == name)

    def _call(self, hook: str, arguments: dict[str, Any], wanted: Callable[[Plugin], bool]) -> list[Any]:
        implementations = [
            (plugin, implementation)
            for implementation in getattr(self._pluggy.hook, hook).get_hookimpls()
            if (plugin := self._plugins.get(implementation.plugin_name)) and wanted(plugin)
        ]
        call = GuardedCall(hook, arguments, self._set_aside, self.count, self.on_return, implementations)
        return self._deliver(call) if hook in specs.EVENT_HOOKS else call.run()

    def _deliver(self, call: GuardedCall) -> list[Any]:
        self._deliveries[thread := get_ident()] = call
        try:
            return call.run()
        finally:
            self._deliveries.pop(thread, None)

    def finish_delivery(self) -> None:
        """Give the events that a hung plugin was holding up to the plugins that came after it."""
        if self._held_up is not None:
            call, self._held_up = self._held_up, None
            self._deliver(call)

    def collect(self, hook: str) -> list[Any]:
        """Everything that plugins list for a hook such as `hprof_exporters`, first plugin first."""
        return [item for items in reversed(self.call(hook)) for item in items]

    def implements(self, hook: str) -> bool:
        return any(hook in plugin.hooks and plugin.state == "active" for plugin in self.states())

    def states(self) -> list[Plugin]:
        return list(self._plugins.values())

    def active(self) -> list[str]:
        return [plugin.name for plugin in self.states() if plugin.state == "active"]

    def options(self) -> list[Option]:
        """Those of plugins that were stopped too, so that their values can still be read and checked."""
        return [*CORE_OPTIONS, *(option for plugin in self.states() for option in plugin.options)]

    def absent_sections(self) -> set[str]:
        return {
            normal_name(plugin.name)
            for plugin in self.states()
            if plugin.state != "active" and not plugin.options
        }

    def discover(self) -> None:
        """Take note of installed plugins that are not known yet, without loading them."""
        for point in find_entry_points():
            known = self._plugins.setdefault(point.name, Plugin(point.name, point))
            if known.entry_point and known.entry_point.target != point.target:
                used = known.entry_point.target
                tell_once(f"two plugins are named {point.name}: using {used}, not {point.target}")

    def load_enabled(self, disabled: Collection[str]) -> list[str]:
        """Load the installed plugins that are not running, failed or `disabled`, and name them."""
        loaded = []
        for plugin in self.states():
            if plugin.entry_point and plugin.entry_point.is_for_analysis and not self._for_analysis:
                continue
            if plugin.entry_point and plugin.state == "disabled" and not is_named(plugin.name, disabled):
                try:
                    self._register(plugin, plugin.entry_point.load())
                except KeyboardInterrupt:
                    raise
                except BaseException as error:
                    self._set_aside(plugin, "failed to load", error)
                else:
                    loaded.append(plugin.name)
        return loaded

    def add(self, plugin: object, name: str | None = None) -> str:
        """Register a plugin and return its name. Raises Error for one that is wrong or already there."""
        if isinstance(plugin, str):
            raise Error(f"a plugin is a module, a class or an object, not a name such as {plugin!r:.80}")
        plugin = plugin() if isinstance(plugin, type) else plugin
        if known := self._pluggy.get_name(plugin):
            raise Error(f"plugin {known} has been added already")
        record = Plugin(name or self._free_name(plugin))
        if record.name in self.active():
            raise Error(f"there is already a plugin named {record.name}")
        try:
            self._register(record, plugin)
        except Exception as error:
            raise Error(f"plugin {record.name} can't be added: {_describe(error)}") from error
        return record.name

    def name_of(self, plugin: object) -> str:
        """The name of an active plugin that is given by name or as itself."""
        name = plugin if isinstance(plugin, str) else self._pluggy.get_name(plugin)
        if name is None or name not in self.active():
            shown = plugin if isinstance(plugin, str) else type(plugin).__name__
            raise Error(f"there is no active plugin {shown}{suggestion(shown, self.active())}")
        return name

    def remove(self, plugin: object, state: str = "removed") -> None:
        """With the state "disabled", `load_enabled` may load it again."""
        with self._lock:
            name = self.name_of(plugin)
            self._unregister(name)
            self._plugins[name].state = state

    def _free_name(self, plugin: object) -> str:
        name = base = str(getattr(plugin, "__name__", type(plugin).__name__))
        number = 1
        while name in self.active():
            number += 1
            name = f"{base}-{number}"
        return name

    def _register(self, record: Plugin, plugin: object) -> None:
        """No hook reaches the plugin until it has passed every check and its state is "active"."""
        try:
            with self._lock:
                self._pluggy.register(plugin, record.name)
                record.hooks = self._checked_hooks(plugin)
            record.options = self._checked_options(record.name)
        except BaseException:
            self._unregister(record.name)
            raise
        self._plugins[record.name] = record
        record.state = "active"

    def _unregister(self, name: str) -> None:
        with self._lock:
            if self._pluggy.has_plugin(name):
                self._pluggy.unregister(name=name)

    def _checked_hooks(self, plugin: object) -> tuple[str, ...]:
        callers = self._pluggy.get_hookcallers(plugin) or []
        for caller in callers:
            for own in (each for each in caller.get_hookimpls() if each.plugin is plugin):
                if caller.name not in _HOOKS and not own.optionalhook:
                    raise ValueError(f"there is no hook {caller.name}{suggestion(caller.name, _HOOKS)}")
                if own.hookwrapper:
                    raise ValueError(f"{caller.name} must use wrapper=True, not hookwrapper=True")
        return tuple(caller.name for caller in callers)

    def _checked_options(self, name: str) -> tuple[Option, ...]:
        declared: list[Option] = []
        for implementation in self._pluggy.hook.hprof_options.get_hookimpls():
            if implementation.plugin_name == name:
                listed: Any = implementation.function()
                declared.extend([listed] if isinstance(listed, Option) else listed or ())
        others = (option for plugin in self.states() if plugin.state == "active" for option in plugin.options)
        taken = {option.key for option in (*CORE_OPTIONS, *others)}
        for option in declared:
            check_declaration(option)
            if option.key in taken:
                raise ValueError(f"option {option.key} is declared twice")
            taken.add(option.key)
        return tuple(declared)

    def set_aside_hung(self, thread: int) -> bool:
        """Set aside the plugin that `thread` has not returned from, if any. It gets no `hprof_stop`."""
        hung = [(plugin, hook) for plugin in self.states() if (hook := plugin.callers.get(thread))]
        if hung and (call := self._deliveries.pop(thread, None)):
            self._held_up = call.take_rest()
        for plugin, hook in hung:
            self._fail(plugin, f"does not return from {hook}")
            self._unregister(plugin.name)
        return bool(hung)

    def _set_aside(self, plugin: Plugin, when: str, error: BaseException) -> None:
        if self._fail(plugin, f"{when}: {_describe(error)}"):
            try:
                self.on_set_aside(plugin.name)
            finally:
                self._unregister(plugin.name)

    def _fail(self, plugin: Plugin, why: str) -> bool:
        """Name the plugin, once, and say whether it was active until now."""
        with self._lock:
            before, plugin.state = plugin.state, "failed"
        if before != "failed":
            plugin.error = why
            tell_once(f"plugin {plugin.name} is set aside: it {why}")
            self.count(f"plugins.{plugin.name}.failed", 1)
        return before == "active"


def is_named(name: str, names: Collection[str]) -> bool:
    """People name a plugin by its entry point or by its package: "oom", "hprof_oom" or "hprof-oom"."""
    return _short_name(name) in map(_short_name, names)


def _short_name(name: str) -> str:
    return normal_name(name).removeprefix("hprof_")


def _describe(error: BaseException) -> str:
    """The error in one line, with the place that raised it if that is the plugin's code."""
    try:
        text = " ".join(str(error).split())[:300]
    except Exception:
        text = ""
    if isinstance(error, Error):
        return text
    place, trace = "", error.__traceback__
    while trace:
        module = str(trace.tb_frame.f_globals.get("__name__")).partition(".")[0]
        if module not in ("hprof", "pluggy", "importlib", "_frozen_importlib"):
            place = f" ({trace.tb_frame.f_code.co_filename}:{trace.tb_lineno})"
        trace = trace.tb_next
    return f"{type(error).__name__}{': ' if text else ''}{text}{place}"

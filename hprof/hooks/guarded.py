"""One plugin, and the guard that keeps its faults from the program and from the other plugins."""

from __future__ import annotations

import time
from _thread import get_ident
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

import pluggy

from hprof.config.option import Option
from hprof.hooks.discovery import EntryPoint
from hprof.hooks.pace import Pace
from hprof.hooks.specs import EVENT_HOOKS, LISTING_HOOKS
from hprof.notice import warn_once


class Plugin:
    """`state` is "active", "disabled", "failed" or "removed"; `error` says why it failed."""

    def __init__(self, name: str, entry_point: EntryPoint | None = None) -> None:
        self.name = name
        self.entry_point = entry_point
        self.state = "disabled"
        self.error = ""
        self.hooks: tuple[str, ...] = ()
        self.options: tuple[Option, ...] = ()
        self.pace = Pace()
        self.callers: dict[int, str] = {}  # the hook that each thread is inside


class GuardedCall:
    """One call of a hook, in pluggy's order. Pluggy's own call would end at the first exception."""

    def __init__(
        self,
        hook: str,
        arguments: Mapping[str, object],
        set_aside: Callable[[Plugin, str, BaseException], None],
        count: Callable[[str, int], None],
        on_return: Callable[[], None],
        implementations: Sequence[tuple[Plugin, pluggy.HookImpl]],
    ) -> None:
        self._hook = hook
        self._arguments = arguments
        self._set_aside = set_aside
        self._count = count
        self._on_return = on_return
        self._waiting = list(implementations)

    def take_rest(self) -> GuardedCall:
        """The call to those that a hung plugin keeps waiting. This one will no longer reach them."""
        waiting, self._waiting = self._waiting, []
        return GuardedCall(
            self._hook, self._arguments, self._set_aside, self._count, self._on_return, waiting
        )

    def run(self) -> list[Any]:
        results: list[Any] = []
        wrappers = []
        while self._waiting:
            plugin, implementation = self._waiting.pop()
            arguments = [self._arguments[name] for name in implementation.argnames]
            if implementation.wrapper:
                if generator := self._attempt(plugin, _begin, implementation.function, arguments):
                    wrappers.append((plugin, generator))
            elif self._hook in EVENT_HOOKS:
                self._deliver(plugin, implementation.function, arguments)
            elif self._hook in LISTING_HOOKS:
                results.append(self._attempt(plugin, _listed, implementation.function) or [])
            elif (result := self._attempt(plugin, implementation.function, *arguments)) is not None:
                results.append(result)
        for plugin, generator in reversed(wrappers):
            replaced = self._attempt(plugin, _finish, generator, results)
            results = replaced if isinstance(replaced, list) else results
        return results

    def _deliver(self, plugin: Plugin, function: Callable[..., object], arguments: list[Any]) -> None:
        batch = self._arguments.get("events", self._arguments.get("slices"))
        events = len(batch) if isinstance(batch, Sequence) else 1
        if plugin.pace.is_resting():
            self._count(f"plugins.{plugin.name}.dropped_batches", 1)
            self._count(f"plugins.{plugin.name}.dropped_events", events)
            return
        started = time.monotonic()
        self._attempt(plugin, function, *arguments)
        if plugin.pace.begins_rest(time.monotonic() - started, events):
            warn_once(f"plugin {plugin.name} is too slow for its events, so some are dropped and counted")

    def _attempt(self, plugin: Plugin, function: Callable[..., Any], *arguments: Any) -> Any:
        caller, result = get_ident(), None
        plugin.callers[caller] = self._hook
        try:
            result = function(*arguments)
        except KeyboardInterrupt:
            raise
        except MemoryError:  # the process's trouble, not the plugin's fault
            self._count(f"plugins.{plugin.name}.out_of_memory", 1)
        except BaseException as error:
            self._set_aside(plugin, f"raised in {self._hook}", error)
        finally:
            plugin.callers.pop(caller, None)
        self._on_return()
        return result


def _listed(function: Callable[[], Any]) -> list[object]:
    """A generator runs, and may fail, only as it is read."""
    return list(function() or ())


def _begin(function: Callable[..., Any], arguments: list[Any]) -> Any:
    generator = function(*arguments)
    next(generator)
    return generator


def _finish(generator: Generator[None, Any, Any], results: object) -> Any:
    try:
        generator.send(results)
    except StopIteration as stop:
        return stop.value
    raise RuntimeError("a wrapper must yield only once")

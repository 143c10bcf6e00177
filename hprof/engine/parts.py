"""A profiler's parts. Each is imported and made on first use, which keeps the start short."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hprof.engine.own_code import own_code
from hprof.engine.part import Part
from hprof.errors import Error
from hprof.native import _core
from hprof.notice import warn_once

if TYPE_CHECKING:
    from hprof.engine.profiler import Profiler

# The class of each part, by its module in this package.
_PARTS = {
    "events": "EventRelay",
    "code_events": "CodeRelay",
    "snapshots": "Snapshots",
    "spaces": "Spaces",
    "control": "Control",
    "sampler": "Sampler",
    "recorder": "Recorder",
    "tracker": "Tracker",
    "guard": "Guard",
    "stack_sampler": "StackSampler",
    "signals": "Signals",
}
_ESSENTIAL = ("events", "code_events", "snapshots", "spaces", "control")


class Parts:
    def __init__(self, profiler: Profiler) -> None:
        self._profiler = profiler
        self._made: dict[str, Part] = {}

    def make_essential(self) -> None:
        for name in _ESSENTIAL:
            self.get(name)

    def get(self, name: str) -> Any:
        if name not in self._made:
            if self._profiler._state == "stopped":
                self._profiler._require_running()
            with own_code:
                part_class = getattr(import_module(f"{__package__}.{name}"), _PARTS[name])
                if name not in self._made:  # another thread may have come while this one imported
                    self._made.setdefault(name, part_class(self._profiler))
        return self._made[name]

    def tell(self, call: str, reverse: bool = False) -> None:
        """A part that fails must not stop the others, or the program."""
        for name, part in list(self._made.items())[:: -1 if reverse else 1]:
            if self._profiler._state == "stopped":
                return
            try:
                getattr(part, call)()
            except MemoryError:
                _core.count("pump.out_of_memory")
            except Error as error:
                warn_once(str(error))
            except Exception as error:
                warn_once(f"internal error in {name}.{call}: {type(error).__name__}: {error}")

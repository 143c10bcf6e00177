"""The base of the engine's parts, each of which offers one mechanism to plugins."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hprof.engine.profiler import Profiler


class Part:
    """A profiler makes each part at most once. All four calls run as hprof's own code, never two at once."""

    def __init__(self, profiler: Profiler) -> None:
        self._profiler = profiler

    def _drain(self) -> None:
        """Hand what is pending to plugins: in each round of the pump, in `flush()` and at `hprof_stop`."""

    def _plugins_changed(self) -> None:
        """Plugins were loaded, added, removed or set aside. Also called once before `hprof_start`."""

    def _after_fork(self) -> None:
        """This process is a new child. Called before `hprof_fork`; make new locks here."""

    def _close(self) -> None:
        """The profiler stops, and `hprof_stop` has been called. Leave the core ready for another start."""

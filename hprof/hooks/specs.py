"""The hooks that plugins implement with `@hprof.hookimpl`.

An implementation takes only the arguments it needs. If it raises, its plugin is named on stderr and
set aside. Event hooks run on hprof's pump thread, soon after the fact, and what they allocate is not sampled.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from hprof.hooks.markers import hookspec

if TYPE_CHECKING:
    import hprof

# A plugin that can't keep up with these loses batches, rather than hold up the others.
EVENT_HOOKS = frozenset(
    f"hprof_{name}" for name in ("allocation", "free", "move", "gc_prologue", "gc_epilogue", "code", "slices")
)
# Each implementation of these returns an iterable of things to add.
LISTING_HOOKS = frozenset(f"hprof_{name}" for name in ("options", "type_layouts", "exporters", "commands"))


@hookspec
def hprof_options() -> Iterable[hprof.Option] | None:
    """Return the plugin's options. Called once, when the plugin is loaded, also by the command line."""


@hookspec
def hprof_start(profiler: hprof.Profiler) -> None:
    """Profiling began, or the plugin was added to a running profiler. On the caller's thread."""


@hookspec
def hprof_stop(profiler: hprof.Profiler) -> None:
    """Profiling ends, or the plugin is removed or set aside. Undo what `hprof_start` did."""


@hookspec
def hprof_reconfigure(profiler: hprof.Profiler, changed: frozenset[str]) -> None:
    """`profiler.config` has new values for the keys in `changed`."""


@hookspec
def hprof_fork(profiler: hprof.Profiler) -> None:
    """This process is a newly forked child, which goes on profiling. The parent's threads are gone."""


@hookspec
def hprof_allocation(events: Sequence[hprof.AllocationEvent]) -> None:
    """Sampled or tracked blocks were allocated."""


@hookspec
def hprof_free(events: Sequence[hprof.AllocationEvent]) -> None:
    """Sampled or tracked blocks were freed."""


@hookspec
def hprof_move(events: Sequence[hprof.MoveEvent]) -> None:
    """A realloc, or an embedder's collector, moved sampled or tracked blocks."""


@hookspec
def hprof_gc_prologue(event: hprof.GCEvent) -> None:
    """A collection began."""


@hookspec
def hprof_gc_epilogue(event: hprof.GCEvent) -> None:
    """A collection ended."""


@hookspec
def hprof_code(events: Sequence[hprof.CodeEvent]) -> None:
    """Code was created, moved or deleted, or a shared library was loaded."""


@hookspec
def hprof_slices(slices: Sequence[hprof.SliceEvent]) -> None:
    """While tracking: the time slices whose surviving count or bytes changed."""


@hookspec
def hprof_oom(event: hprof.OOMEvent) -> None:
    """Memory ran out, or nearly, and the dump is written.

    Called once for each: at the first safe point or, if the process died first, by `hprof run` or at
    the next start on that folder.
    """


@hookspec
def hprof_leak(event: hprof.LeakEvent) -> None:
    """A leak was found, or has doubled since it was last told of. Its snapshot, if any, has ended."""


@hookspec
def hprof_memory_dump(dump: hprof.MemoryDump) -> None:
    """A snapshot is about to be taken: add this provider's spaces to the tree."""


@hookspec
def hprof_dump_written(event: hprof.DumpEvent) -> None:
    """A snapshot ended, whole or not."""


@hookspec
def hprof_type_layouts() -> Iterable[hprof.TypeLayout] | None:
    """Return the hidden edges and owned buffers of C types, as data for the native heap walk."""


@hookspec
def hprof_inspect(heap: hprof.Inspection) -> None:
    """A dump is being analysed: name its objects, and give advice. Called by commands and by `hprof.load`."""


@hookspec
def hprof_exporters() -> Iterable[hprof.Exporter] | None:
    """Return formats for `hprof export` and `hprof.snapshot(format=...)`."""


@hookspec
def hprof_commands() -> Iterable[Any] | None:
    """Return click commands to add to `hprof`. Only the command line calls this: import click inside."""

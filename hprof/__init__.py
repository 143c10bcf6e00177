"""hprof: what uses the memory, which line allocated it, and who keeps it alive.

The names in `__all__` are the public API, and every submodule is private. Each name is imported
on first use, so that a profiled process never loads the analysis and a reader never loads the engine.
"""

from hprof.imports import own as _own

_own.install()

TYPE_CHECKING = False  # `typing` could be, or could import, one of the program's modules

__version__ = "0.1.0"

_HOMES = {
    "hprof.errors": ("ConfigError", "DumpError", "Error"),
    "hprof.config.option": ("Option",),
    "hprof.labels.label": ("label",),
    "hprof.hooks.markers": ("hookimpl",),
    "hprof.hooks.events": (
        "AllocationEvent",
        "CodeEvent",
        "DumpEvent",
        "Frame",
        "GCEvent",
        "LeakEvent",
        "MoveEvent",
        "OOMEvent",
        "Sample",
        "Site",
        "SliceEvent",
    ),
    "hprof.hooks.exporter": ("Exporter",),
    "hprof.hooks.layout": ("TypeLayout",),
    "hprof.hooks.memory_dump": ("MemoryDump",),
    "hprof.engine.profiler": ("Profiler", "current", "start"),
    "hprof.engine.snapshot.api": ("snapshot",),
    "hprof.engine.embedding.heap": ("Heap",),
    "hprof.analysis.inspection.inspection": ("Inspection",),
    "hprof.analysis.queries.object_graph": ("ObjectGraph",),
    "hprof.report.dump": ("Dump", "load"),
    "hprof.notebook.magics": ("load_ipython_extension", "unload_ipython_extension"),  # for `%load_ext`
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names}

__all__ = [
    "AllocationEvent",
    "CodeEvent",
    "ConfigError",
    "Dump",
    "DumpError",
    "DumpEvent",
    "Error",
    "Exporter",
    "Frame",
    "GCEvent",
    "Heap",
    "Inspection",
    "LeakEvent",
    "MemoryDump",
    "MoveEvent",
    "OOMEvent",
    "ObjectGraph",
    "Option",
    "Profiler",
    "Sample",
    "Site",
    "SliceEvent",
    "TypeLayout",
    "current",
    "hookimpl",
    "label",
    "load",
    "snapshot",
    "start",
]

if TYPE_CHECKING:
    from hprof.analysis.inspection.inspection import Inspection
    from hprof.analysis.queries.object_graph import ObjectGraph
    from hprof.config.option import Option
    from hprof.engine.embedding.heap import Heap
    from hprof.engine.profiler import Profiler, current, start
    from hprof.engine.snapshot.api import snapshot
    from hprof.errors import ConfigError, DumpError, Error
    from hprof.hooks.events import (
        AllocationEvent,
        CodeEvent,
        DumpEvent,
        Frame,
        GCEvent,
        LeakEvent,
        MoveEvent,
        OOMEvent,
        Sample,
        Site,
        SliceEvent,
    )
    from hprof.hooks.exporter import Exporter
    from hprof.hooks.layout import TypeLayout
    from hprof.hooks.markers import hookimpl
    from hprof.hooks.memory_dump import MemoryDump
    from hprof.labels.label import label
    from hprof.report.dump import Dump, load
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'hprof' has no attribute {name!r}")
        if _MODULE_OF[name].startswith(("hprof.engine.", "hprof.notebook.")):
            _own.own_import("hprof.native", fromlist=["require_core"]).require_core()
        value = globals()[name] = getattr(_own.own_import(_MODULE_OF[name], fromlist=[name]), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

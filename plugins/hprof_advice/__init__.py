"""Says what to change so that the same data takes less memory. A profiled process does not load this."""

from __future__ import annotations

import hprof


@hprof.hookimpl
def hprof_inspect(heap: hprof.Inspection) -> None:
    from .searches import advise  # with NumPy, which `hprof --help` must not wait for

    advise(heap)

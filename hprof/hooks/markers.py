"""The pluggy markers of hprof's hooks."""

import pluggy

hookspec = pluggy.HookspecMarker("hprof")
hookimpl = pluggy.HookimplMarker("hprof")

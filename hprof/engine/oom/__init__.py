"""Running out of memory: arming the native guard, and calling `hprof_oom`."""

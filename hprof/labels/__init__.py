"""`hprof.label`. It needs no profiler, and loads none."""

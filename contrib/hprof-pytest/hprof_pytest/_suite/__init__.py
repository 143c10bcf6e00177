"""`--hprof` and `--hprof-baseline`."""

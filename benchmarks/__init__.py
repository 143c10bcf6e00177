"""hprof's speed and memory targets, measured beside its peers. Run `python -m benchmarks`."""

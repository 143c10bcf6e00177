"""The answers of `hprof why` and `hprof query`, as data and as text."""

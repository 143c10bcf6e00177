"""The package that holds hprof's private copies of modules. own.py finds them."""

__path__: list[str] = []

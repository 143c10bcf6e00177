"""Keeps hprof's imports and the program's apart, so that neither gets the other's module of the same name.

The standard library is shared, since two copies of `threading` or `logging` would do harm. Where sharing
would be wrong, hprof uses a private copy, which `sys.modules` lists under `hprof.imports.private`.

This package runs before any of that holds, so it imports only modules that are built into the interpreter.
"""

"""The two C extensions: `_core` profiles this process, `_graph` analyses dumps on any platform."""

import os
import sys
from importlib import import_module

from hprof.errors import Error


def require_core() -> None:
    """Raise an Error that says why this interpreter can't be profiled, if it can't."""
    try:
        import_module("hprof.native._core")
    except ImportError as error:
        raise Error(_why_no_core(error)) from None


def why_unbuilt() -> str | None:
    """What to say if this is a checkout that hides the installed package."""
    folder = os.path.dirname(__file__)
    if not any(name.startswith("_graph.") and not name.endswith(".pyi") for name in os.listdir(folder)):
        return (
            f"hprof was imported from its unbuilt sources in {os.path.dirname(folder)}: "
            "leave that folder, set PYTHONSAFEPATH=1, or run `pip install -e .` there"
        )
    return None


def _why_no_core(error: ImportError) -> str:
    if not isinstance(error, ModuleNotFoundError):
        return f"hprof's native core does not load: {error}"
    if unbuilt := why_unbuilt():
        return unbuilt
    version = ".".join(map(str, sys.version_info[:2])) + getattr(sys, "abiflags", "")
    return (
        "profiling needs CPython 3.11 to 3.15, or free-threaded 3.14, on 64-bit Linux with glibc; "
        f"this is {sys.implementation.name} {version} on {sys.platform} (dumps can still be read here)"
    )

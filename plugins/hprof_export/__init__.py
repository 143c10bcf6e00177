"""Writes a dump in the formats of other viewers. Each format's module is imported only when it is used."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from functools import partial
from importlib import import_module
from typing import BinaryIO

import hprof

__all__ = ["write_pprof"]

# Each format's extension, and the module and function that write it.
_FORMATS = {
    "heapsnapshot": (".heapsnapshot", "heapsnapshot", "write"),
    "heaptimeline": (".heaptimeline", "heapsnapshot", "write_timeline"),
    "heapprofile": (".heapprofile", "heapprofile", "write"),
    "pprof": (".pb.gz", "pprof", "write"),
    "trace": (".json", "trace", "write"),
    "collapsed": (".folded", "collapsed", "write"),
    "hprof": (".hprof", "java", "write"),
}


@hprof.hookimpl
def hprof_exporters() -> Iterator[hprof.Exporter]:
    for name, (extension, module, function) in _FORMATS.items():
        yield hprof.Exporter(name, extension, partial(_write, module, function))


def write_pprof(sites: Iterable[hprof.Site], stream: BinaryIO, interval: int = 0) -> None:
    """Write a pprof heap profile of sites, such as a running sampler's. It needs no dump, and no NumPy."""
    from .pprof import write_sites

    write_sites(sites, stream, interval, {"time_ns": time.time_ns()})


def _write(module: str, function: str, dump: hprof.Dump, stream: BinaryIO) -> None:
    getattr(import_module(f"{__name__}.{module}"), function)(dump, stream)

"""Gets what a format needs from a dump, or says what would have recorded it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import hprof

Stack = tuple[hprof.Frame, ...]


def missing(dump: hprof.Dump, what: str, remedy: str) -> hprof.Error:
    return hprof.Error(f"{dump.path} has no {what}: {remedy}")


def graph(dump: hprof.Dump) -> hprof.ObjectGraph:
    found = dump.object_graph()
    if found is None:
        raise missing(
            dump, "object graph", "only a snapshot holds one; set dump.at_exit = true or use `hprof snapshot`"
        )
    return found


def sites(dump: hprof.Dump) -> Sequence[hprof.Site]:
    found = dump.sites()
    if found:
        return found
    sampling = dump.record("sampling")
    if not (sampling.get("interval") or sampling.get("tracking")):
        raise missing(dump, "allocation samples", "set sampling.enabled = true to record them")
    if len(dump.table("sites")["stack"]):
        raise missing(dump, "allocation samples that pass the filter", "this format holds no other kind")
    raise missing(dump, "allocation samples", "set a smaller sampling.interval to record some")


def stack_counts(dump: hprof.Dump) -> Counter[Stack]:
    """How often the stack sampler saw each stack. Empty if there are allocations to show instead."""
    return Counter(() if dump.sites() else (sample.stack for sample in dump.samples(kind="stack")))

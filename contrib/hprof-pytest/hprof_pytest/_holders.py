"""Asks a snapshot who holds a test's samples."""

from __future__ import annotations  # to name `hprof.Dump` is to import the analysis, and NumPy

import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import hprof
from hprof_pytest._explain import Finding
from hprof_pytest._profiler import BLOCKS
from hprof_pytest._stacks import Stack, line_of, may_be_set_up, may_be_table_of_names

_NO_ROOT = {
    "garbage": "a reference cycle that has not been collected",
    "unrooted": "C code, which may have leaked a reference",
}
_FIXTURE = re.compile(r".* → \.cached_result \(\d* ?tuple\) → \[[0…]\]")


class Holders:
    def __init__(self, path: Path) -> None:
        from hprof_pytest._reach import Reach

        self._dump = hprof.load(path)
        self._reach = Reach(_graph(self._dump))

    def samples(self, start_ns: int) -> list[hprof.Sample]:
        return list(self._dump.samples(kind=BLOCKS, time_origin_ns=start_ns))

    def of(self, samples: Sequence[hprof.Sample]) -> list[Finding]:
        return [finding for finding, _ in self._findings(samples, 0)]

    def of_leaks(self, samples: Sequence[hprof.Sample], allowed: int) -> list[Finding]:
        """Without what pytest, the interpreter and C libraries keep for themselves."""
        return [finding for finding, is_leak in self._findings(samples, allowed) if is_leak]

    def _findings(self, samples: Sequence[hprof.Sample], allowed: int) -> Iterator[tuple[Finding, bool]]:
        if not samples:
            return
        rest: Counter[Stack] = Counter()
        for sample in samples:
            rest[sample.stack] += round(sample.size * sample.weight)
        native = {sample.stack for sample in samples if sample.kind == "native"}
        tables = Counter({each.stack: each.size for each in samples if may_be_table_of_names(each)})
        view = _view(self._dump, samples)
        for owner in view.why():
            is_leak = self._reach.has(owner["id"]) and not _is_interpreters(owner)
            holder = " → ".join(filter(None, [_NO_ROOT.get(owner["kind"]), *owner["path"]]))
            holder = _FIXTURE.sub("a shared fixture", holder)
            for site in owner["sites"]:
                stack = _frames(site)
                if amount := min(site["live_bytes"], rest[stack]):
                    rest[stack] -= amount
                    yield Finding(amount, holder, stack), is_leak
        objects, counts = self._reach.by_stack(_graph(view)), Counter(sample.stack for sample in samples)
        for stack, amount in (rest - tables).items():
            owned, reached = objects.get(stack, (0, 0))
            if 2 * owned >= counts[stack]:  # `why` lists only the largest
                yield Finding(amount, "many small owners", stack), 2 * reached > owned
            else:
                # Under a tracer, such as coverage's, the interpreter keeps a block for each function that has
                # run. So Python's blocks that no object owns count only where one stack has too much of them.
                is_leak = (stack in native or amount > allowed) and not may_be_set_up(stack)
                yield Finding(amount, "native code: no owner was found", stack), is_leak


def _graph(dump: hprof.Dump) -> hprof.ObjectGraph:
    if (graph := dump.object_graph()) is None:
        raise hprof.DumpError("the snapshot has no objects")
    return graph


def _view(dump: hprof.Dump, samples: Sequence[hprof.Sample]) -> hprof.Dump:
    """As few other samples as the filters allow."""
    times = [sample.time_ns for sample in samples]
    lines = {line_of(sample.stack) for sample in samples}
    line = lines.pop() if len(lines) == 1 else None
    return dump.filtered(
        kind=BLOCKS,
        time_origin_ns=min(times),
        time_extent_ns=max(times) + 1 - min(times),
        function=line and line.function,
        file=line and line.file,
    )


def _is_interpreters(owner: Mapping[str, Any]) -> bool:
    """A table such as that of the interned strings is allocated anew by whichever test happens to fill it."""
    path = owner["path"]
    if not path or owner["kind"] != "retained":
        return False
    if path[-1].startswith(("the interpreter's ", ".subclasses (")):
        return True
    is_standard = path[0].removeprefix("module ").partition(".")[0] in sys.stdlib_module_names
    return is_standard and len(path) == 2 and owner["type"] in ("dict", "set")


def _frames(site: Mapping[str, Any]) -> Stack:
    return tuple(hprof.Frame(*(frame[field] for field in hprof.Frame._fields)) for frame in site["stack"])

"""One line a stack, for flame graph tools: the frames from the outermost, then the live bytes."""

import re
from functools import cache
from typing import BinaryIO

import hprof

from . import needs
from .call_tree import NO_STACK

_SEPARATORS = re.compile(r"[;\x00-\x1f\x85\u2028\u2029]")


def write(dump: hprof.Dump, stream: BinaryIO) -> None:
    totals = needs.stack_counts(dump)
    if not totals:
        for site in needs.sites(dump):
            totals[site.stack] += site.live_bytes
    label = cache(_label)
    for stack, total in totals.items():
        if total:
            stream.write(b"%s %d\n" % (b";".join(map(label, reversed(stack or NO_STACK))), total))


def _label(frame: hprof.Frame) -> bytes:
    place = f"{frame.file}:{frame.line}" if frame.line else frame.file
    text = f"{frame.function} ({place})" if place else frame.function or "?"
    return _SEPARATORS.sub("_", text).encode("utf-8", "backslashreplace")

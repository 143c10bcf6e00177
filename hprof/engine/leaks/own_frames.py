"""Picks the user's own frames in a running process, by the rules that a report has for its dumps."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from hprof.dumpfile.model import Frame
from hprof.system.hosts import HOSTS, top_name
from hprof.system.places import Places, is_within

_MOST_FILES = 8192
# Whose a file is, from the most to the least likely to be the user's.
_NAMED, _OWN, _GUEST, _HOST, _STANDARD = range(5)


class OwnFrames:
    """A report weighs all stacks before it decides which package is the application. This has only one."""

    def __init__(self, process: Mapping[str, Any]) -> None:
        self._process = process
        self._named = [name.replace("-", "_") for name in process["my_code"]]
        evidence = process["application"]
        self._application = [*evidence.get("told", ()), *evidence.get("entry", ())]
        self._places = Places(process)
        self._rank_of = lru_cache(_MOST_FILES)(self._rank)

    def of(self, stack: Sequence[Frame]) -> tuple[Frame, ...]:
        ranked = [(self._rank_of(frame.file), frame) for frame in stack if not frame.native]
        if not ranked:
            return tuple(stack)
        best = min(rank for rank, _ in ranked)
        frames = [frame for rank, frame in ranked if rank == best]
        if best == _GUEST:  # the one that a server calls is the application, and the others are its libraries
            guest = self._package_of(frames[-1])
            frames = [frame for frame in frames if self._package_of(frame) == guest]
        return tuple(frames)

    def _package_of(self, frame: Frame) -> str:
        return top_name(self._places.of(frame.file).module)

    def _rank(self, file: str) -> int:
        if self._rank_of.cache_info().currsize == _MOST_FILES:  # generated code may have ever new file names
            self._rank_of.cache_clear()
            self._places = Places(self._process)
        kind, module = self._places.of(file)
        if kind == "project":
            paths = (name.replace(".", "/") for name in self._named)
            is_named = any(f"/{path}/" in f"/{file.removesuffix('.py')}/" for path in paths)
            return _NAMED if is_named or (self._named and self._places.is_main(file)) else _OWN
        if is_within(module, self._named):
            return _NAMED
        if kind != "installed":
            return _STANDARD
        if is_within(module, self._application):
            return _OWN
        return _HOST if top_name(module) in HOSTS else _GUEST

"""The live samples, sorted by the user's code that allocated them, and how long freed ones had lived."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import hprof
from hprof_leaks import thresholds as limits
from hprof_leaks.past import Past

OwnFrames = Callable[[Sequence[hprof.Frame]], Sequence[hprof.Frame]]
Function = tuple[str, str]  # its file and its name

_IMPORTER = "<frozen importlib._bootstrap"


class Survivor(NamedTuple):
    """What one sample stands for, or what a buffer gained when it was resized."""

    born: float
    bytes: float
    variance: float
    size_bits: int


class Strand:
    """The samples that have the same innermost frames of the user's, and the same labels."""

    __slots__ = ("frames", "freed", "groups", "hash", "labels", "lifetimes", "stack", "survivors")

    def __init__(self, frames: tuple[hprof.Frame, ...], sample: hprof.Sample) -> None:
        self.frames, self.stack, self.labels = frames, sample.stack, sample.labels
        self.survivors: dict[Hashable, Survivor] = {}  # oldest first
        self.lifetimes: dict[int, float] = {}  # the longest, by the bits of the block's size
        self.hash, self.freed = hash((frames, sample.labels)), 0
        self.groups: list[Group] = []

    @property
    def function(self) -> Function:
        return self.frames[0].file, self.frames[0].function

    @property
    def line(self) -> Group:
        return next(group for group in self.groups if group.key[0] == "line")

    def turns_over(self, window: float) -> bool:
        return any(life > window for life in self.lifetimes.values())

    def has_stopped(self, now: float) -> bool:
        last = [each.born for each in islice(reversed(self.survivors.values()), limits.PACE_SURVIVORS)]
        first, latest = min(last), max(last)
        return now > latest and ((latest - first) / (now - first)) ** (len(last) - 1) < limits.STOPPED_CHANCE


class Group:
    """Strands that may be one leak: a single one, those of a line, or all that pass through a function."""

    __slots__ = ("_totals", "bytes", "key", "rests_until", "strands")

    def __init__(self, key: tuple[str, Hashable]) -> None:
        self.key = key
        self.strands: dict[Strand, None] = {}
        self.bytes = self.rests_until = 0.0
        self._totals: Past[float] | None = None  # from when it first was large enough to matter

    def note_total(self, now: float) -> None:
        if self._totals is None and self.bytes >= limits.CORE.sure_bytes:
            self._totals = Past()
        if self._totals is not None:
            self._totals.add(now, self.bytes)

    def rise_since(self, time: float) -> float:
        return self.bytes - ((self._totals and self._totals.at(time)) or 0)

    def lasting(
        self, now: float, window: float, least_of_line: int = limits.LEAST_LINE_SURVIVORS
    ) -> Iterator[tuple[float, Survivor, Strand]]:
        """The survivors of growing strands that have outlived the freed blocks, each with since when.

        Only this group's lifetimes count, so a cache behind a shared helper hides no leak of another caller.
        """
        lines: dict[hprof.Frame, list[Strand]] = {}
        for strand in self.strands:
            lines.setdefault(strand.frames[0], []).append(strand)
        turning_over = {
            line: sum(each.freed for each in strands)
            for line, strands in lines.items()
            if any(each.turns_over(window) for each in strands)
        }
        # The lines of one cache differ by chance. But if they have freed many, a large one that has not
        # is apart.
        are_apart = sum(turning_over.values()) >= limits.FREED_FOR_CONTRAST * len(turning_over)
        common = _Ages(list(self.strands))
        for line, strands in lines.items():
            is_large = sum(len(each.survivors) for each in strands) >= limits.KEPT_FOR_CONTRAST
            ages = _Ages(strands) if are_apart and is_large and line not in turning_over else common
            found = [
                (since, survivor, strand)
                for strand in strands
                if strand.survivors and not strand.has_stopped(now)
                for survivor in strand.survivors.values()
                if (since := survivor.born + ages[survivor.size_bits]) <= now
            ]
            if len(found) >= least_of_line:
                yield from found


class _Ages(dict[int, float]):
    """The age from which a block counts, by the bits of its size."""

    def __init__(self, strands: list[Strand]) -> None:
        self._strands = strands

    def __missing__(self, size_bits: int) -> float:
        too_large = size_bits + limits.TABLE_DOUBLINGS
        seen = (life for each in self._strands for bits, life in each.lifetimes.items() if bits < too_large)
        age = self[size_bits] = max(seen, default=0) * limits.LIFETIME_MARGIN
        return age


class Survivors:
    """Its size follows that of the live heap, and not the time that has passed."""

    def __init__(self, own_frames: OwnFrames) -> None:
        self.bytes = 0.0
        self._own_frames = own_frames
        self._strands: dict[Hashable, Strand] = {}
        self._empty: dict[Strand, None] = {}  # in the order that they became so
        self._groups: dict[Hashable, Group] = {}
        self._strand_of: dict[int, Strand] = {}
        self._pieces: dict[int, list[Hashable]] = {}  # of the blocks that have grown: the keys of their gains

    def add(self, sample: hprof.Sample, born: float) -> Iterable[Group]:
        """Also for a known sample that has a new size. Returns the groups that have gained."""
        amount = sample.size * sample.weight
        variance = amount * amount * (1 - 1 / sample.weight)
        key: Hashable = sample.id
        if (strand := self._strand_of.get(sample.id)) is not None:
            pieces = self._pieces.setdefault(sample.id, [key])
            before = sum(strand.survivors[piece].bytes for piece in pieces)
            if amount <= before or len(pieces) == limits.MOST_PIECES:
                self.remove(sample.id, born if amount <= before else None)
                return self.add(sample, born)
            pieces.append(key := (sample.id, len(pieces)))
            amount, variance = amount - before, 0.0
        elif frames := self._frames_of(sample.stack):
            strand = self._strands.get((frames, sample.labels)) or self._new_strand(frames, sample)
            self._strand_of[sample.id] = strand
            self._empty.pop(strand, None)
        else:
            return ()
        strand.stack = sample.stack
        strand.survivors[key] = Survivor(born, amount, variance, sample.size.bit_length())
        self.bytes += amount
        for group in strand.groups:
            group.bytes += amount
        return strand.groups

    def remove(self, sample_id: int, last_seen: float | None) -> None:
        if (strand := self._strand_of.pop(sample_id, None)) is None:
            return
        strand.freed += 1
        for key in self._pieces.pop(sample_id, (sample_id,)):
            born, amount, _, size_bits = strand.survivors.pop(key)
            if last_seen is not None and last_seen - born > strand.lifetimes.get(size_bits, 0):
                strand.lifetimes[size_bits] = last_seen - born
            self.bytes -= amount
            for group in strand.groups:
                group.bytes -= amount
        if not strand.survivors:
            self._empty[strand] = None
            if len(self._empty) > limits.MOST_EMPTY_STRANDS:
                self._forget(next(iter(self._empty)))

    def lines(self) -> Iterator[Group]:
        return (group for group in self._groups.values() if group.key[0] == "line" and group.bytes > 1)

    def _frames_of(self, stack: Sequence[hprof.Frame]) -> tuple[hprof.Frame, ...]:
        """None for what a library builds as it is imported, since it does that once."""
        frames = tuple(self._own_frames(stack)[: limits.CALLER_DEPTH])
        inner = stack[: stack.index(frames[0])] if frames else ()
        return () if any(frame.file.startswith(_IMPORTER) for frame in inner) else frames

    def _new_strand(self, frames: tuple[hprof.Frame, ...], sample: hprof.Sample) -> Strand:
        strand = self._strands[frames, sample.labels] = Strand(frames, sample)
        functions = [(frame.file, frame.function) for frame in frames]
        keys: list[tuple[str, Hashable]] = [
            ("strand", (frames, sample.labels)),
            ("line", frames[0]),
            ("function", (functions[0], ())),
            # By labels, so that a middleware joins no endpoints.
            *(("function", (function, sample.labels)) for function in functions),
        ]
        for key in dict.fromkeys(keys):
            group = self._groups.get(key) or self._groups.setdefault(key, Group(key))
            group.strands[strand] = None
            strand.groups.append(group)
        return strand

    def _forget(self, strand: Strand) -> None:
        del self._empty[strand], self._strands[strand.frames, strand.labels]
        for group in strand.groups:
            del group.strands[strand]
            if not group.strands:
                del self._groups[group.key]

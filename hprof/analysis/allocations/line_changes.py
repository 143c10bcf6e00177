"""How the live memory of each line differs between two dumps."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.lines import line_key
from hprof.analysis.allocations.noise import SampledSide, is_beyond_chance
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.allocations.user_code import UserCode
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Frame, Site

Stack = tuple[Frame, ...]

# An owner bears out a line's change if it changed by at least this share of that.
_BORNE_OUT_SHARE = 0.5
# A line that only one dump has must also be so many times its error, or one stray sample would make it.
_LEAST_ERRORS_IF_NEW = 2


class Side(NamedTuple):
    """`owner_change` has, for each sample, how much more its owner holds in this dump than in the other."""

    profile: Profile  # perhaps filtered
    samples: SampledSide
    owner_change: NDArray[np.float64]
    homes: set[str]  # see `homes_of`


class StackChange(NamedTuple):
    """`growth_bytes` is this stack's share of its line's."""

    stack: Stack
    old_bytes: int
    new_bytes: int
    growth_bytes: int


class LineChange(NamedTuple):
    """A line with all its callers. `growth_bytes` is 0 if sampling alone may explain the difference.

    The first of `stacks` changed the most, and `native` and `heap` are those of the site that did.
    """

    stacks: list[StackChange]
    native: bool
    heap: str
    old_bytes: int
    new_bytes: int
    growth_bytes: int
    error_bytes: int


@dataclass
class _Line:
    """Each pair is of the old dump and the new one."""

    sites: dict[tuple[Stack, bool, str], list[int]] = field(default_factory=dict)
    variance: float = 0
    unshared: tuple[list[int], list[int]] = field(default_factory=lambda: ([], []))  # rows of samples

    def add(self, side: int, site: Site) -> None:
        self.sites.setdefault((site.stack, site.native, site.heap), [0, 0])[side] += site.live_bytes
        self.variance += site.live_error**2

    @property
    def bytes(self) -> tuple[int, int]:
        return sum(old for old, _ in self.sites.values()), sum(new for _, new in self.sites.values())

    @property
    def error(self) -> float:
        return float(max(self.variance, 0) ** 0.5)


def homes_of(contents: Contents) -> set[str]:
    """The folders of the script and of the libraries, which may be others in another run."""
    process = contents.record("process")
    script = "/" + process.get("program", "")
    files = (text for text in contents.table("symbols")["text"] if text.endswith(script))
    folders = [min(files, key=len, default="").removesuffix(script), *process.get("library_paths", ())]
    return {folder.rstrip("/") + "/" for folder in folders if folder}


def _key(location: Frame | None, moved: list[str]) -> Frame | None:
    """A file in a folder that has moved is known by its path from there."""
    if location is None:
        return None
    home = next((folder for folder in moved if location.file.startswith(folder)), "")
    return line_key(location._replace(file=location.file.removeprefix(home)))


def line_changes(old: Side, new: Side, user_code: UserCode) -> list[LineChange]:
    """Every line that is live in either dump, the most growth first."""
    by_key: dict[Frame | None, _Line] = defaultdict(_Line)
    moved = sorted(old.homes ^ new.homes, key=len, reverse=True)
    for number, (profile, samples, _, _) in enumerate((old, new)):
        for site in profile.sites():
            if site.live_bytes:
                by_key[_key(user_code.location(site.stack), moved)].add(number, site)
        rows = profile.sample_rows()
        rows = rows[profile.is_block[rows]]
        rows = rows[np.argsort(samples.blocks.stack[rows], kind="stable")]
        stacks, starts = np.unique(samples.blocks.stack[rows], return_index=True)
        for stack, of_stack in zip(stacks, np.split(rows, starts[1:]), strict=False):
            line = by_key[_key(user_code.location(profile.stack(stack)), moved)]
            is_shared = samples.is_shared[of_stack]
            line.variance -= samples.variance[of_stack[is_shared]].sum()
            line.unshared[number].extend(of_stack[~is_shared].tolist())
    lines = [line for line in by_key.values() if line.sites]
    # Chance can't mislead about a line that is exact, nor about one with too few samples ever to pass.
    among = sum(line.error > 0 and is_beyond_chance(sum(line.bytes), line.error) for line in lines)
    changes = [_change(line, _growth(line, (old, new), among)) for line in lines]
    return sorted(changes, key=lambda line: (-line.growth_bytes, -line.new_bytes))


def _growth(line: _Line, sides: tuple[Side, Side], among: int) -> int:
    """Too few samples still tell of a change if they all point one way, and the objects bear them out."""
    before, after = line.bytes
    if is_beyond_chance(after - before, line.error, among):
        return after - before
    if not min(before, after) and max(before, after) < _LEAST_ERRORS_IF_NEW * line.error:
        return 0
    larger = int(after > before)
    side, rows, least = sides[larger], line.unshared[larger], abs(after - before) * _BORNE_OUT_SHARE
    borne_out = side.samples.blocks.bytes[rows] @ (side.owner_change[rows] >= least)
    return after - before if borne_out >= least and not line.unshared[1 - larger] else 0


def _change(line: _Line, growth: int) -> LineChange:
    sign = -1 if growth < 0 else 1
    sites = sorted(line.sites.items(), key=lambda item: (sign * (item[1][0] - item[1][1]), -item[1][1]))
    gains = [max(sign * (new - old), 0) for _, (old, new) in sites]
    whole = sum(gains) or 1
    stacks = [
        StackChange(key[0], old, new, sign * (abs(growth) * gain // whole))
        for (key, (old, new)), gain in zip(sites, gains, strict=True)
    ]
    _, native, heap = sites[0][0]
    return LineChange(stacks, native, heap, *line.bytes, growth, round(line.error))

"""Reads from the growths of one container's table which line has been storing into it."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from hprof.analysis.allocations.lines import line_key
from hprof.analysis.owners.ownership import Ownership
from hprof.analysis.suspects.storing import thresholds
from hprof.dumpfile.model import Frame


class TableGrowth(NamedTuple):
    time_ns: int
    entries: int  # that the container had; 0 if unknown
    frames: tuple[Frame, ...]  # the user's, innermost first
    has_run: bool  # the user's code has run since the growth before, so both are not the work of one call
    was_undone: bool
    entry: tuple[int, ...]  # the nodes of what it stored, as far as the dump has them

    @property
    def line(self) -> Frame | None:
        return line_key(self.frames[0]) if self.frames else None


class Streak(NamedTuple):
    """The latest growths of a container, oldest first, which are all by one line."""

    growths: list[TableGrowth]
    took_over: bool  # another line came before

    @property
    def last(self) -> TableGrowth:
        return self.growths[-1]


def read_growth(tree: Ownership, row: np.intp) -> TableGrowth:
    blocks, (nodes, table) = tree.blocks, tree.graph.growths
    stack, is_user = blocks.profile.stack(table["stack"][row]), blocks.user_code.is_user
    return TableGrowth(
        int(table["time_ns"][row]),
        int(table["entries"][row]),
        tuple(filter(is_user, stack)),
        any(map(is_user, stack[: int(table["ran"][row])])),
        bool(table["undone"][row]),
        tuple(filter(None, nodes[1:, row].tolist())),
    )


def streak_of(growths: Sequence[TableGrowth]) -> Streak | None:
    """None if lines take turns, or if one call of the user's did it all, like `deepcopy` or `serve`."""
    growths = sorted(growths, key=lambda each: each.time_ns)
    lines = [each.line for each in growths]
    count = sum(1 for _ in takewhile(lambda line: line == lines[-1], reversed(lines)))
    since_first = lines[lines.index(lines[-1]) :]
    if count < thresholds.LEAST_GROWTHS:
        return None
    if sum(each.has_run for each in growths[1 - count :]) < (count - 1) / 2:
        return None
    if since_first.count(lines[-1]) < len(since_first) * thresholds.LEAST_AGREEMENT:
        return None
    return Streak(growths[-count:], count < len(growths))

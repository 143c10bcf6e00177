"""Adds up stacks by the line of a cell that they pass through."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import hypot
from typing import NamedTuple

from hprof.analysis.allocations.lines import line_key, plain_name
from hprof.analysis.allocations.user_code import UserCode
from hprof.analysis.notebook import thresholds
from hprof.dumpfile.model import Frame
from hprof.system.cells import Cell

_MAGIC = "get_ipython()."


class CellLine(NamedTuple):
    cell: int
    line: int
    function: str
    source: str


class Line(NamedTuple):
    """`bytes` is the sum of its stacks, and `largest_stack` the bytes of one.

    `caller` is the line at the top level of a cell that led to most of the bytes, if that is another.
    """

    place: CellLine | Frame | None
    bytes: int
    largest_stack: int
    error: int
    caller: CellLine | None


def cell_lines(stack: Sequence[Frame], cells: Mapping[str, Cell]) -> list[CellLine]:
    """The lines of cells in a stack, as they were typed, the innermost first."""
    found: list[CellLine] = []
    below, is_nested = 0, False
    for frame in stack:
        if frame.file.startswith("<timed ") and frame.function == "<module>":
            below = frame.line  # `%%time` compiles the lines below it by themselves
        if (cell := cells.get(frame.file)) and 0 < frame.line <= len(cell.lines):
            number, source = frame.line, cell.lines[frame.line - 1]
            if below and source.startswith(f"{_MAGIC}run_cell_magic"):
                number += below
                found = found[: len(found) - is_nested]
            # `%%capture` runs the lines below it as a cell of their own.
            is_nested = not cell.typed and frame.function == "<module>"
            below = number * is_nested
            if _MAGIC in source:
                source = cell.typed[number - 1] if number <= len(cell.typed) else source
            found.append(CellLine(cell.number, number, plain_name(frame.function), source.strip()))
    return found


def major_lines(
    stacks: Iterable[tuple[int, int, Sequence[Frame]]],
    whole: int,
    cells: Mapping[str, Cell],
    user_code: UserCode,
) -> list[Line]:
    """The lines with much of the `whole`. Each stack comes after its bytes and their sampling error."""
    callers: dict[CellLine | Frame | None, Counter[CellLine | None]] = defaultdict(Counter)
    errors: dict[CellLine | Frame | None, float] = defaultdict(float)
    largest: Counter[CellLine | Frame | None] = Counter()
    for amount, error, stack in stacks:
        lines, location = cell_lines(stack, cells), user_code.location(stack)
        is_in_a_module = location and location.file not in cells and user_code.is_user(location)
        place = lines[0] if lines and not is_in_a_module else line_key(location)
        callers[place][lines[-1] if lines and lines[-1][:2] != (place or ())[:2] else None] += amount
        errors[place] = hypot(errors[place], error)
        largest[place] = max(largest[place], min(amount, whole))
    found = []
    for place, by_caller in callers.items():
        amount, (caller, most) = by_caller.total(), by_caller.most_common(1)[0]
        if amount >= whole * thresholds.LEAST_LINE_SHARE:
            caller = caller if most >= amount * thresholds.MOST_OF_IT else None
            found.append(Line(place, min(amount, whole), largest[place], round(errors[place]), caller))
    return sorted(found, key=lambda line: -line.bytes)[: thresholds.MOST_LINES]

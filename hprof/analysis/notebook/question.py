"""What a kernel tells of itself beside its dump. hprof/notebook writes it as JSON."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hprof.dumpfile.model import Frame
from hprof.system.cells import Cell


class Holder(NamedTuple):
    """An object that the notebook holds directly.

    `variables` are the user's names for it, and `results` IPython's, such as `Out[3]` and `_`.
    `handles` are expressions for each reference that IPython has to it, the shortest first.
    """

    address: int
    variables: list[str]
    results: list[str]
    handles: list[str]


class CellFigures(NamedTuple):
    """All are counted from the cell's start. `peaks` has the most that each stack held."""

    start_ns: int
    stop_ns: int
    peak_bytes: int
    added_bytes: int
    peaks: list[tuple[int, tuple[Frame, ...]]]


class Question(NamedTuple):
    """`error` is the last exception with its tracebacks, and `books` are where IPython keeps the holders.

    `machinery` is the shell and the kernel, which lead to everything.
    """

    holders: list[Holder]
    error: list[int]
    books: list[int]
    machinery: list[int]
    cells: dict[str, Cell]
    cell: CellFigures | None


def question_from(data: Mapping[str, Any]) -> Question:
    if cell := data["cell"]:
        peaks = [(amount, tuple(map(Frame._make, stack))) for amount, stack in cell["peaks"]]
        cell = CellFigures(**cell | {"peaks": peaks})
    holders = [Holder(**each) for each in data["holders"]]
    cells = {file: Cell(*each) for file, each in data["cells"].items()}
    return Question(holders, data["error"], data["books"], data["machinery"], cells, cell)

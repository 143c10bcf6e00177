"""The cells that IPython has run in this process. Their code has the name of a file that does not exist."""

import linecache
import re
from typing import Any, NamedTuple


class Cell(NamedTuple):
    """`lines` are the code that ran, and `typed` is the cell before IPython translated its magics."""

    number: int
    lines: list[str]
    typed: list[str]


def cells_of(shell: Any) -> dict[str, Cell]:
    """By the name of their file. Jupyter gives a cell that is run again the same one, and a new number."""
    history, cells = shell.history_manager, {}
    for file in list(linecache.cache):
        _, name = shell.compile.format_code_name(file) or ("", "")
        if found := re.search(r"\d+", name):
            number, lines = int(found[0]), [line.rstrip("\n") for line in linecache.getlines(file)]
            ran = history.input_hist_parsed[number : number + 1]
            # A cell that another one runs has a number that is not its own.
            is_own = ran and ran[0].strip() == "\n".join(lines).strip()
            typed = re.sub(r"\A\s*\n", "", history.input_hist_raw[number]).splitlines() if is_own else []
            cells[file] = Cell(number, lines, typed)
    return cells

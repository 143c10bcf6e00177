"""`%hprof` and `%%hprof`."""

import re
from typing import Any

from hprof.engine.profiler import Profiler, current, start
from hprof.errors import Error
from hprof.notebook.asking import show_answer
from hprof.notebook.cell import CellWatch

Shell = Any  # IPython's InteractiveShell

_FIRST_LINE = re.compile(r"%%hprof(\s.*)?", re.DOTALL)

_loaded: dict[Shell, "_Extension"] = {}


def load_ipython_extension(shell: Shell) -> None:
    if shell not in _loaded:
        _loaded[shell] = _Extension(shell)


def unload_ipython_extension(shell: Shell) -> None:
    if extension := _loaded.pop(shell, None):
        extension.unload()


class _InPlace:
    """Turns the line `%%hprof` into a call that starts the watch, and leaves the rest of the cell a cell.

    A magic gets its cell as a string, and could give it neither the kernel's event loop nor its number.
    """

    has_side_effects = True  # so that the terminal sees a cell magic, and waits for the empty line

    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def __call__(self, lines: list[str]) -> list[str]:
        found = _FIRST_LINE.fullmatch(lines[0]) if lines else None
        if not found or not (body := "".join(lines[1:])).strip():
            return lines
        call = f"get_ipython().run_cell_magic('hprof', {(found[1] or '').strip()!r}, ' ')\n"
        blank = len(body[: -len(body.lstrip())].split("\n")) - 1  # IPython drops these, and they are counted
        body = self._shell.input_transformer_manager.transform_cell(body)
        return [call, *["\n"] * blank, *body.splitlines(keepends=True)]


class _Extension:
    def __init__(self, shell: Shell) -> None:
        self._shell, self._in_place = shell, _InPlace(shell)
        self._started: Profiler | None = None
        self._made_to_sample: Profiler | None = None
        self._watch: CellWatch | None = None
        self._depth = self._watched_depth = 0  # a cell may run others, as `%%capture` does
        self._profiler()
        shell.register_magic_function(self.hprof, "line_cell", "hprof")
        shell.input_transformers_cleanup.append(self._in_place)
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)

    def unload(self) -> None:
        shell = self._shell
        shell.events.unregister("pre_run_cell", self._before_cell)
        shell.events.unregister("post_run_cell", self._after_cell)
        shell.input_transformers_cleanup.remove(self._in_place)
        for magics in shell.magics_manager.magics.values():
            magics.pop("hprof", None)
        vars(shell.magics_manager.user_magics).pop("hprof", None)
        if self._made_to_sample and self._made_to_sample.running:
            self._made_to_sample.sampler.stop()
        if self._started and self._started.running:
            self._started.__exit__()

    def hprof(self, line: str, cell: str | None = None) -> None:
        """Say what holds the kernel's memory, or what a cell peaked at and kept.

        `%hprof` lists the variables, results and tracebacks that hold the most, the lines that allocated
        that memory, and how to free it.

        `%%hprof`, as the first line of a cell, runs the cell as usual. Then it says the same of the memory
        that the cell allocated, and how much it needed at its peak.
        """
        from IPython.core.error import UsageError

        if line.partition("#")[0].strip():
            raise UsageError("hprof takes no arguments. To measure code, put it in a cell below %%hprof.")
        try:
            profiler = self._profiler()
        except Error as error:
            raise UsageError(f"hprof can't start: {error}") from None
        if cell is None:
            show_answer(self._shell, None)
            return
        if self._watch is None:
            self._watch, self._watched_depth = CellWatch(profiler), max(self._depth, 1)
        if cell.strip():  # from a call of `run_cell_magic`
            self._shell.run_cell(cell)

    def _profiler(self) -> Profiler:
        """The one that runs, or a new one. Entering that keeps a cell's `with` block from stopping it."""
        if (profiler := current()) is None:
            profiler = self._started = start().__enter__()
        if not profiler.sampler.running:
            profiler.sampler.start()
            self._made_to_sample = profiler
        return profiler

    def _before_cell(self, info: object) -> None:
        self._depth += 1

    def _after_cell(self, result: Any) -> None:
        """For an empty cell this is called alone, and for one that was cancelled there is no result."""
        if result is not None and not result.info.raw_cell.strip():
            return
        self._depth = max(self._depth - 1, 0)
        if self._watch and self._depth < self._watched_depth:
            watch, self._watch = self._watch, None
            show_answer(self._shell, watch)

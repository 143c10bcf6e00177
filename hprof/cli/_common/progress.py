"""Shows how far the reading of a large dump has come."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hprof.dumpfile.contents import Progress


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    """A bar on stderr that leaves no trace. None unless stderr is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = "{task.description}", progress.BarColumn(), "{task.percentage:>3.0f}%"
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=5
    ) as bar:
        task = bar.add_task("Reading", total=1.0)
        # Rich stops the display of a task that reaches its total, and a later stage reuses this one.
        yield lambda stage, done: bar.update(task, description=stage, completed=min(done, 0.999))

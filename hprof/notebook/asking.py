"""Has another process analyse a snapshot, and shows its answer. The kernel keeps neither."""

import json
import os
import subprocess
from typing import Any

from hprof.engine.own_code import own_code
from hprof.engine.snapshot.api import snapshot
from hprof.engine.snapshot.targets import create_spool, own_python
from hprof.errors import Error
from hprof.notebook.cell import CellWatch
from hprof.notebook.holders import holders_of
from hprof.notice import warn
from hprof.system.cells import cells_of


def show_answer(shell: Any, watch: CellWatch | None) -> None:
    """It raises nothing, since IPython would put that error in the place of the user's last one."""
    from IPython.display import publish_display_data

    try:
        with own_code:
            cell = watch.figures() if watch else None
            answer = _ask(json.dumps({"cell": cell, "cells": cells_of(shell), **holders_of(shell)}))
    except KeyboardInterrupt:
        warn("the analysis was interrupted")
    except (Error, OSError, MemoryError) as error:
        warn(f"there is no answer: {str(error) or 'there is not enough memory'}")
    else:
        publish_display_data(answer)  # type: ignore[no-untyped-call]


def _ask(question: str) -> dict[str, str]:
    """The question has the cells' source and the variables' names, so it goes through a pipe, not a file."""
    with open(create_spool(), "r+b", buffering=0) as dump:
        snapshot(dump)
        done = subprocess.run(
            [own_python(), "-P", "-m", "hprof.report.notebook", f"/dev/fd/{dump.fileno()}"],
            input=question.encode(),
            capture_output=True,
            pass_fds=[dump.fileno()],
            env=os.environ | {"HPROF": "0"},
        )
    if done.returncode < 0:
        raise Error(f"the analysis was ended by signal {-done.returncode}")
    if done.returncode:
        raise Error(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    answer: dict[str, str] = json.loads(done.stdout.splitlines()[-1])  # a plugin may print too
    return answer

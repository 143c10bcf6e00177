"""One screen as text, for a pipe or a log."""

import threading

from hprof.cli._top.figures import Figures
from hprof.cli._top.watch import Watch
from hprof.errors import Error
from hprof.report import layout

_MOST_LINES = 20
# A process that is slow says why within seconds. This is for one that can't even do that.
_PATIENCE_SECONDS = 10.0


def one_screen(pid: int) -> str:
    has_changed = threading.Event()
    watch = Watch(pid, has_changed.set)
    watch.start(once=True)
    try:
        while has_changed.wait(_PATIENCE_SECONDS) and not watch.ending:
            has_changed.clear()
            if (seen := watch.seen()) and all(each.has_answered or each.trouble for each in seen):
                break
    finally:
        watch.stop()
    if not (seen := watch.seen()):
        raise Error(watch.ending or f"nothing could be read of process {pid}")
    shown = Figures(seen)
    rows = [("Growth", "Seen for", "Live", "Allocated by"), *shown.lines(True, _MOST_LINES, shown.sources())]
    a, b, c = (max(len(row[column]) for row in rows) for column in range(3))
    lines = [f"{growth:>{a}}  {span:{b}}  {live:>{c}}  {place}" for growth, span, live, place in rows]
    parts = [shown.title], shown.processes(len(seen), with_limits=True), shown.memory, lines, shown.notices
    return "\n\n".join(layout.finished(part) for part in parts if part)

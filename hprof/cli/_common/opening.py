"""Opens the PATH argument of a command that reads dumps."""

import os
from typing import TYPE_CHECKING

from hprof.cli._common.filters import Filters
from hprof.cli._common.my_code import warn_of_unknown_names
from hprof.config.values import suggestion
from hprof.notice import warn

if TYPE_CHECKING:
    from hprof.dumpfile.contents import Progress
    from hprof.report.dump import Dump


def open_filtered(path: str, filters: Filters, progress: "Progress | None") -> "Dump":
    from hprof.report.dump import Dump, open_folder

    dump = (
        open_folder(path, progress, pids=filters.pids)
        if os.path.isdir(path)
        else Dump(path, progress=progress)
    )
    warn_of_unknown_names(dump)
    threads = dump.threads() if filters.thread_names else []
    known = sorted({each.name for each in threads if each.name})
    for name in filters.thread_names:
        if name not in known:  # no error, since the older dump of a diff may be from before the thread
            hint = suggestion(name, known) or (f": it has {', '.join(known[:10])}" if known else "")
            warn(f"{dump.path} has no thread named {name}{hint}")
    conditions = filters.resolve(dump.process, threads)
    if dump.process["pid"] in filters.pids:
        del conditions["pid"]  # it has chosen the process, all of whose samples pass
    return dump.filtered(**conditions)

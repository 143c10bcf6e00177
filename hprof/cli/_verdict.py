"""The last word of `hprof run`: `python -m hprof.cli._verdict WAIT_STATUS PID RUN FOLDER`.

Any exit status but 0 means that the analysis did not fit, and the supervisor then points at the dump.
"""

import os
import sys

from hprof.engine.output import own_files
from hprof.notice import warn


def _main(status: str, pid: str, run: str, folder: str) -> None:
    if not any(file.name.run == run for file in own_files(folder)):
        warn(f"this run left no dump in {folder}")
    else:
        warn(f"read the result with: hprof report {os.path.relpath(folder)}")


if __name__ == "__main__":
    _main(*sys.argv[1:])

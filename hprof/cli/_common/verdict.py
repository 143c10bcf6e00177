"""The last word of `hprof run`, which runs this module with `WAIT_STATUS PID RUN FOLDER OOM_KILLS_BEFORE`.

It has the run's variables. Any exit status but 0 means that the analysis did not fit, and the supervisor
then points at the dump.
"""

import contextlib
import os
import resource
import signal
import sys
import time

from hprof.cli._common.missed_oom import deliver_after_run
from hprof.cli._common.streams import ERRORS
from hprof.cli._common.witness import note_run_ending
from hprof.config.core import CORE_OPTIONS
from hprof.config.resolve import Layers
from hprof.config.sources import Sources
from hprof.dumpfile.endings import Witness
from hprof.engine.process.inheritance import base_folder
from hprof.errors import Error
from hprof.hooks.setup import configure
from hprof.notice import warn
from hprof.system import cgroups, limits, proc
from hprof.system.output_folder import absolute_path, is_in_use, own_files

# Loading NumPy takes about this much, before there is any say in it.
_LEAST_ROOM = 24 << 20
_USABLE_SHARE = 0.8


def _main(status: int, pid: int, run: str, first_folder: str, kills_before: int | None) -> None:
    number = os.WTERMSIG(status) if os.WIFSIGNALED(status) else None
    any_oom_kill = cgroups.was_oom_kill(kills_before)
    oom_kill = any_oom_kill if number == signal.SIGKILL else False
    folders = (folder for folder in (_last_folder(), first_folder) if folder)
    folder = next((each for each in folders if any(file.name.run == run for file in own_files(each))), None)
    if folder is not None:
        _await_peak_dumps(folder, run)
        seen = Witness(number, None if number else os.WEXITSTATUS(status), oom_kill=oom_kill)
        note_run_ending([file for file in own_files(folder) if file.name.run == run], pid, seen, any_oom_kill)
    with contextlib.suppress(Error):  # the config was broken meanwhile, and the program has said so
        deliver_after_run(run, pid, oom_kill)
    if folder is None:
        warn(_why_nothing(number, oom_kill, first_folder))
        return
    _prepare_for_analysis()
    from hprof.cli._common.my_code import warn_of_unknown_names
    from hprof.cli._common.progress import progress_bar
    from hprof.report import text
    from hprof.report.dump import account_of, open_folder
    from hprof.report.story import story_of

    try:
        with progress_bar() as progress:
            dump = open_folder(_shortest_name(folder), progress, run=run)
            story = story_of(account_of(dump))
    except Error as error:
        warn(str(error))
    else:
        warn_of_unknown_names(dump)
        print(text.render(story, brief=True), file=sys.stderr, flush=True)


def _await_peak_dumps(folder: str, run: str) -> None:
    """A process does not wait for these before it exits. Their writers give up by themselves if they hang."""
    for file in own_files(folder):
        while (file.name.run, file.name.reason) == (run, "peak") and is_in_use(file):
            if not os.path.exists(file.path):  # it is whole, and has its final name
                break
            time.sleep(0.01)


def _last_folder() -> str | None:
    """The output folder, which an edit of the config may have moved while the program ran."""
    option = next(option for option in CORE_OPTIONS if option.key == "output_dir")
    try:
        value, _ = Layers(Sources.from_environment()).value(option)
    except Error:
        return None
    return absolute_path(base_folder(), value)


def _why_nothing(number: int | None, oom_kill: bool | None, folder: str) -> str:
    if number is None:
        return f"this run left no dump in {folder}: {_cause_of_no_dump(folder)}"
    how = "for lack of memory" if oom_kill else f"by signal {number} ({signal.strsignal(number)})"
    return f"the program was killed {how}, and left no dump in {folder}"


def _cause_of_no_dump(folder: str) -> str:
    with contextlib.suppress(Error):
        config = configure(Sources.from_environment())[1]
        if not config.get("dump.at_exit"):
            return "dump.at_exit is off" if "dump.at_exit" in config else "the dump plugin is disabled"
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        return "that folder can't be written, so name another with -o"
    return "no Python that has hprof installed ran, or only short-lived ones"


def _shortest_name(folder: str) -> str:
    with contextlib.suppress(OSError):
        if not (relative := os.path.relpath(folder)).startswith((os.pardir, "-")):
            return relative
    return folder


def _prepare_for_analysis() -> None:
    """Make a lack of memory end this process alone, and quietly: an OOM kill may take the whole container."""
    sys.stderr = open(os.dup(2), "w", encoding=sys.stderr.encoding, errors=ERRORS)  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if (room := limits.headroom()) is not None and room < _LEAST_ROOM:
        raise MemoryError
    import numpy  # noqa: F401 - it reserves far more than it touches, so it comes before the limit

    if (room := limits.headroom()) is not None:
        most = proc.memory().data + int(room * _USABLE_SHARE)
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or most < soft:
            resource.setrlimit(resource.RLIMIT_DATA, (most, hard))


if __name__ == "__main__":
    _status, _pid, _run, _folder, _kills = sys.argv[1:]
    try:
        _main(int(_status), int(_pid), _run, _folder, int(_kills) if _kills else None)
    except Exception:  # a lack of memory takes many forms, and `hprof report` will show any other fault
        os._exit(1)

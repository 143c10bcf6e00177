"""Writes what `hprof run` saw of its program's end into that run's files, for every later report."""

import contextlib
import signal
import time
from collections.abc import Sequence

from hprof.dumpfile.endings import Witness, note_ending, noted_in
from hprof.dumpfile.facts import is_at_limit, read_facts
from hprof.errors import DumpError
from hprof.system.output_folder import OwnFile, is_in_use

_PATIENCE_SECONDS = 60


def note_run_ending(files: Sequence[OwnFile], pid: int, seen: Witness, any_oom_kill: bool | None) -> None:
    """`files` are the run's, oldest first. `any_oom_kill` says whether the kernel's count rose during it."""
    own = [file for file in files if file.name.pid == pid]
    _await_dumps(own)
    recorder = next((file for file in own if file.name.is_recorder), None)
    if recorder is not None:
        note_ending(recorder.path, _joined(noted_in(recorder.path), seen))
    elif own:
        note_ending(max(reversed(own), key=lambda file: file.name.reason == "exit").path, seen)
    for file in files:
        if file.name.is_recorder and file.name.pid != pid and any_oom_kill is not None:
            _note_for_descendant(file, any_oom_kill)


def _await_dumps(files: Sequence[OwnFile]) -> None:
    """The child that writes a dump may outlive the program."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    dumps = [file for file in files if file.name.is_out_of_memory]
    while any(map(is_in_use, dumps)) and time.monotonic() < deadline:
        time.sleep(0.02)


def _joined(own: Witness, seen: Witness) -> Witness:
    """A process may have noted why it was about to end. That stands if it then ended that way."""
    if (own.signal, own.exit_status) != (seen.signal, seen.exit_status):
        return seen
    return seen._replace(sender=own.sender, oom_kill=own.oom_kill or seen.oom_kill)


def _note_for_descendant(recorder: OwnFile, any_oom_kill: bool) -> None:
    """The end of a worker, or of the child of a shell script, was not ours to see. The count still tells."""
    with contextlib.suppress(DumpError):
        facts = read_facts(recorder.path)
        if facts["reason"] != "killed" or noted_in(recorder.path) != Witness():
            return
        if not any_oom_kill:
            note_ending(recorder.path, Witness(oom_kill=False))
        elif is_at_limit(facts) and facts["limit_kind"] in ("cgroup", "machine"):
            note_ending(recorder.path, Witness(signal.SIGKILL, oom_kill=True))

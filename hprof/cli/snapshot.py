"""`hprof snapshot`"""

import contextlib
import functools
import os
import shlex
from collections.abc import Mapping, Sequence

import click

from hprof.cli._common.arguments import a_path, a_pid, an_assignment
from hprof.cli._remote.connection import NoAnswer, Remote
from hprof.cli._remote.family import Member, family_of
from hprof.cli._remote.snapshots import take_snapshot
from hprof.config.core import CORE_OPTIONS
from hprof.config.sources import Sources
from hprof.config.values import suggestion
from hprof.dumpfile import names
from hprof.errors import Error
from hprof.notice import warn

_OPTIONS = {option.key: option for option in CORE_OPTIONS if option.key.startswith("dump.")}
# Workers that are slow to answer are put off until the others are done, and then share the longer time.
_PATIENCE_SECONDS = (3.0, 20.0)


@click.command("snapshot")
@click.argument("pid", type=a_pid)
@click.option(
    "-o",
    "--output",
    "file",
    type=a_path,
    metavar="FILE",
    help="Write here, not into the process's output folder. With --all, this is a folder.",
)
@click.option("--all", "is_for_all", is_flag=True, help="Take one of each of its workers too.")
@click.option(
    "--set",
    "assignments",
    type=an_assignment,
    metavar="dump.KEY=VALUE",
    multiple=True,
    help="Set one option, for this dump only.",
)
def command(pid: int, file: str | None, is_for_all: bool, assignments: Sequence[str]) -> None:
    """Take a snapshot of a running process, and print the dump's path.

    hprof must be running there, and the process must be your own. No debugger is needed.
    """
    options = _options(assignments)
    process = Remote(pid, say_waiting)
    if is_for_all:
        _snapshot_all(family_of(process), file, options)
    else:
        click.echo(take_snapshot(process, file, options))


@functools.cache
def say_waiting(reason: str) -> None:
    """Each reason is given once."""
    warn(f"waiting for {reason}")


def _options(assignments: Sequence[str]) -> dict[str, bool]:
    settings = Sources.from_command_line(None, assignments).settings if assignments else {}
    if others := [key for key in settings if key not in _OPTIONS]:
        from hprof.hooks.installed import installed_plugins

        key, choices = others[0], f"one dump takes {', '.join(_OPTIONS)}"
        if key in {option.key for option in (*CORE_OPTIONS, *installed_plugins().options())}:
            raise Error(f"{key} is an option of the whole process: {choices}")
        hint = suggestion(key.removeprefix("dump."), [name.removeprefix("dump.") for name in _OPTIONS])
        raise Error(f"there is no option {key}{hint.replace('mean ', 'mean dump.') or f': {choices}'}")
    return {key.removeprefix("dump."): _OPTIONS[key].parse(value) for key, value in settings.items()}


def _snapshot_all(members: list[Member], folder: str | None, options: Mapping[str, bool]) -> None:
    """One at a time, since each snapshot's child may come to take as much memory as its worker has."""
    if folder is not None:
        if os.path.exists(folder) and not os.path.isdir(folder):
            raise Error(f"{folder} is not a folder: with --all, -o takes the folder for the dumps")
        os.makedirs(folder, exist_ok=True)
    paths: dict[Member, str] = {}
    waiting = members
    for patience in _PATIENCE_SECONDS:
        asked, waiting = waiting, []
        share = max(patience / max(len(asked), 1), _PATIENCE_SECONDS[0])
        for member in asked:
            try:
                file = folder and os.path.join(folder, f"{member.pid}{names.DUMP_SUFFIX}")
                paths[member] = take_snapshot(Remote(member.pid, say_waiting), file, options, share)
                click.echo(paths[member])
            except (Error, OSError) as error:
                if isinstance(error, NoAnswer) and patience != _PATIENCE_SECONDS[-1]:
                    waiting.append(member)
                else:
                    warn(f"no dump of {member.pid}: {error}")
    for member in [member for member, path in paths.items() if not os.path.exists(path)]:
        warn(f"the dump of {member.pid} is gone: `disk_budget` may have no room for all. Use -o FOLDER")
        del paths[member]
    if not paths:
        raise Error("no dump was written")
    folders = {os.path.dirname(path): member for member, path in paths.items()}
    commands = " and ".join(_report_command(each, paths[member]) for each, member in folders.items())
    warn(f"dumped {len(paths)} of {len(members)} processes. To read them as one report, run: {commands}")
    if len(paths) < len(members):
        raise click.exceptions.Exit(1)


def _report_command(folder: str, dump: str) -> str:
    """A folder's report may lead with another run, such as one that died. A pid chooses this one."""
    words = f"hprof report {shlex.quote(folder)}"
    with contextlib.suppress(Error, OSError):
        from hprof.dumpfile.facts import read_facts

        run = read_facts(dump).get("run")
        entries = (
            entry
            for entry in os.listdir(folder)
            if entry.endswith((names.DUMP_SUFFIX, names.RECORDER_SUFFIX))
        )
        if any((name := names.parse(entry)) is None or name.run != run for entry in entries):
            from hprof.analysis.account.folder import read_folder

            if read_folder(folder).run.name != run:
                return f"{words} --pid {read_folder(folder, run=run).leader.pid}"
    return words

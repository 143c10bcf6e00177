"""`hprof doctor`"""

import json
import shutil
import textwrap
from collections.abc import Iterator

import click

from hprof.cli._checkup import Finding
from hprof.cli._common.arguments import a_path
from hprof.cli._common.plugins import config_options
from hprof.config.sources import Sources
from hprof.errors import Error
from hprof.hooks.setup import configure
from hprof.native import require_core

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@click.command("doctor")
@config_options
@click.option("-o", "--output-dir", "folder", type=a_path, metavar="DIR", help="Check this output folder.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(file: str | None, assignments: tuple[str, ...], folder: str | None, as_json: bool) -> None:
    """Check that a program that runs out of memory here would leave a dump.

    Run it where the program runs: in the same container, as the same user, in the same folder.
    The exit status is 1 if a check fails.
    """
    sources = Sources.from_command_line(file, assignments)
    findings = list(_examine(sources.with_settings({} if folder is None else {"output_dir": folder})))
    if as_json:
        click.echo(json.dumps([finding._asdict() for finding in findings], indent=2))
    else:
        for finding in findings:
            _show(finding)
    if any(finding.status == "fail" for finding in findings):
        raise click.exceptions.Exit(1)


def _examine(sources: Sources) -> Iterator[Finding]:
    plugins, config = configure(sources)
    try:
        require_core()
    except Error as error:
        yield Finding("profiling", "fail", str(error))
        return
    from hprof.cli._checkup import memory, probes

    yield from memory.check_plugins(plugins, config)
    yield memory.check_limit(config)
    yield from memory.check_folder(config)
    yield probes.check_fork()
    yield probes.check_snapshot()
    yield probes.check_native_hooks(config)
    yield probes.check_attach()


def _show(finding: Finding) -> None:
    head = f"{finding.status:4}  {finding.check:14}"
    width = max(shutil.get_terminal_size((120, 24)).columns - len(head), 40)
    lines = [
        line
        for text in (finding.detail, *([f"To do: {finding.advice}"] if finding.advice else []))
        for line in textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    ]
    click.echo(click.style(head, fg=_COLOURS[finding.status]) + f"\n{' ' * len(head)}".join(lines))

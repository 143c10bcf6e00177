"""`hprof config`"""

import json

import click

from hprof.cli._common.plugins import config_options
from hprof.config.file import NAME
from hprof.config.sources import Sources
from hprof.config.starter import as_toml, starter_file
from hprof.errors import Error
from hprof.hooks.setup import configure


@click.command("config")
@config_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with sizes in bytes and times in seconds.")
@click.option(
    "--init",
    "starter",
    metavar="[FILE]",
    is_flag=False,
    flag_value=NAME,
    help=f"Write a commented starter file: {NAME}, another FILE, or - for stdout.",
)
def command(file: str | None, assignments: tuple[str, ...], as_json: bool, starter: str | None) -> None:
    """Print each setting's effective value, and where it came from."""
    if starter:
        _write_starter(starter)
        return
    plugins, config = configure(Sources.from_command_line(file, assignments), for_analysis=True)
    options = sorted(plugins.options(), key=lambda option: option.key.rpartition(".")[0])
    if as_json:
        keys = (option.key for option in options)
        click.echo(
            json.dumps({key: {"value": config[key], "origin": config.origin(key)} for key in keys}, indent=2)
        )
        return
    for option in options:
        setting = f"{option.key} = {as_toml(option, config[option.key])}"
        click.echo(f"{setting:40}  # {config.origin(option.key)}")


def _write_starter(path: str) -> None:
    text = starter_file(configure(Sources(search=False), for_analysis=True)[0].options())
    if path == "-":
        click.echo(text, nl=False)
        return
    try:
        with open(path, "x", encoding="utf-8") as output:
            output.write(text)
    except FileExistsError:
        raise Error(f"{path} exists already, and is left as it is") from None
    click.echo(f"Wrote {path}")

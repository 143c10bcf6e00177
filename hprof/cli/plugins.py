"""`hprof plugins`"""

import json
from importlib.metadata import Distribution
from typing import Any

import click

from hprof.cli._common.plugins import config_options
from hprof.config.sources import Sources
from hprof.hooks.guarded import Plugin
from hprof.hooks.setup import configure


@click.command("plugins")
@config_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(file: str | None, assignments: tuple[str, ...], as_json: bool) -> None:
    """List the installed plugins with their version, origin, state and hooks."""
    plugins, _ = configure(Sources.from_command_line(file, assignments), for_analysis=True)
    rows = sorted(map(_describe, plugins.states()), key=lambda row: str(row["name"]))
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    table = [("PLUGIN", "VERSION", "ORIGIN", "STATE", "HOOKS")] + [
        (
            row["name"],
            row["version"],
            f"{row['distribution']} ({row['target']})",
            row["state"],
            row["error"] or " ".join(row["hooks"]),
        )
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def _describe(plugin: Plugin) -> dict[str, Any]:
    assert plugin.entry_point, "the command line loads plugins only by entry point"
    fields = _metadata(plugin.entry_point.metadata_folder)
    return {
        "name": plugin.name,
        "version": fields.get("Version", "?"),
        "distribution": fields.get("Name", "?"),
        "target": plugin.entry_point.target,
        "state": plugin.state,
        "error": plugin.error or None,
        "hooks": list(plugin.hooks),
    }


def _metadata(folder: str) -> dict[str, str]:
    try:
        metadata = Distribution.at(folder).metadata
        return {key: metadata[key] for key in ("Name", "Version") if key in metadata}
    except (OSError, TypeError, ValueError):  # a package with broken metadata is still worth listing
        return {}

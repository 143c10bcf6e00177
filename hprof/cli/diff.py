"""`hprof diff`"""

import json

import click

from hprof.cli._filters import Filters, filter_options
from hprof.cli._open import open_filtered
from hprof.cli._progress import progress_bar


@click.command("diff")
@click.argument("old")
@click.argument("new")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@filter_options
def command(old: str, new: str, as_json: bool, filters: Filters) -> None:
    """Say what grew between two dumps: by owner, by type and by allocating line."""
    from hprof.report.answer_text import render_diff

    with progress_bar() as progress:
        before, after = (open_filtered(path, filters, progress) for path in (old, new))
        diff = after.diff(before)
    click.echo(json.dumps(diff, indent=2) if as_json else render_diff(diff))

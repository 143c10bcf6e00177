"""`hprof diff`"""

import json
from contextlib import nullcontext

import click

from hprof.cli._common.arguments import a_path
from hprof.cli._common.filters import Filters, filter_options
from hprof.cli._common.my_code import my_code_option
from hprof.cli._common.opening import open_filtered
from hprof.cli._common.progress import progress_bar
from hprof.cli._common.writing import writing
from hprof.config.option import Option, parse
from hprof.errors import Error
from hprof.notice import warn


def _a_size(text: str) -> int:
    try:
        return int(parse(Option("--fail-above", "size", None), text))
    except ValueError as error:
        raise click.BadParameter(f"{text!r:.40}: {error}") from None


@click.command("diff")
@click.argument("old", type=a_path)
@click.argument("new", type=a_path)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--html", "page", type=a_path, metavar="FILE", help="Write a page that works offline.")
@click.option(
    "--fail-above", "most", type=_a_size, metavar="SIZE", help="Exit with status 1 if it grew by more."
)
@my_code_option
@filter_options
def command(old: str, new: str, as_json: bool, page: str | None, most: int | None, filters: Filters) -> None:
    """Say what grew between two dumps: by owner, by type and by allocating line."""
    from hprof.analysis.queries.growth import growth_of
    from hprof.report import diff_data
    from hprof.report.diff_text import render_diff
    from hprof.report.dump import account_of

    if as_json and page is not None:
        raise Error("--json and --html can't be used together")
    failure = None
    with nullcontext() if page is None else writing(page, old, new) as stream, progress_bar() as progress:
        before, after = (account_of(open_filtered(path, filters, progress)) for path in (old, new))
        comparison = diff_data.comparison_of(before, after)
        diff = diff_data.encode(comparison, before, after)
        if most is not None:
            growth = growth_of(before, after, comparison)
            diff["notes"].append(diff_data.gate(growth, most))
            failure = diff["notes"][-1] if growth.bytes > most else None
        if stream is not None:
            from hprof.report.html.diff import page_of

            stream.write(page_of(diff, comparison, after).encode())
    if page is None:
        click.echo(json.dumps(diff, indent=2) if as_json else render_diff(diff))
    if failure:
        warn(failure)
        raise click.exceptions.Exit(1)

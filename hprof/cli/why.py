"""`hprof why`"""

import json
import re

import click

from hprof.cli._common.arguments import path_and_question
from hprof.cli._common.filters import Filters, filter_options
from hprof.cli._common.my_code import my_code_option
from hprof.cli._common.opening import open_filtered
from hprof.cli._common.progress import progress_bar
from hprof.errors import Error


@click.command("why")
@click.argument("words", nargs=-1, metavar="[PATH] TYPE_OR_ID")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@my_code_option
@filter_options
def command(words: tuple[str, ...], as_json: bool, filters: Filters) -> None:
    """Say who keeps the objects of a type alive, or one object.

    PATH is a dump or a folder (hprof-dumps by default). A type goes by its name, such as Order or
    shop.models.Order. Order+ takes in its subclasses, and * stands for any text. An id is what id() gave
    in the process, in decimal or as 0x7f....
    """
    from hprof.analysis.queries.type_names import no_such_type, nodes_of_type, tell_of_subclasses
    from hprof.report.answers import why_data
    from hprof.report.answers.why_text import render_why
    from hprof.report.dump import account_of

    path, what = path_and_question(words, "TYPE_OR_ID")
    is_id = re.fullmatch("0[xX][0-9a-fA-F]{1,32}|[0-9]{1,32}", what)
    with progress_bar() as progress:
        dump = open_filtered(path, filters, progress)
        analysis, is_filtered = account_of(dump).analysis, account_of(dump).profile.is_filtered
        asked = int(what, 16 if "x" in what.lower() else 10) if is_id else what
        holdings = why_data.build(account_of(dump), asked, by_line=not as_json)
        if not holdings and is_filtered:
            raise Error(f"no {what} has a sample that passes the filter")
        if not holdings:
            raise no_such_type(analysis, what)
        total = sum(holding["count"] for holding in holdings)
        if not is_id and not as_json:
            total = max(total, len(nodes_of_type(analysis, what)) * (not is_filtered))
    tell_of_subclasses(analysis, asked)
    subject = f"the {holdings[0]['type']} at {holdings[0]['id']:#x}" if total == 1 else what
    click.echo(json.dumps(holdings, indent=2) if as_json else render_why(subject, holdings, total))

"""`hprof top`"""

import sys
from importlib.util import find_spec

import click

from hprof.cli._common.arguments import a_pid
from hprof.cli._common.my_code import my_code_option
from hprof.cli._remote.connection import Remote
from hprof.cli._remote.family import family_of
from hprof.errors import Error


@click.command("top")
@click.argument("pid", type=a_pid)
@my_code_option
def command(pid: int) -> None:
    """Watch a running process and its workers: their memory, the lines that grow, and collections.

    Press s to take a snapshot and see its suspects. Without a terminal, this prints one screen and ends.
    hprof must be running in the process.
    """
    has_terminal = sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()
    if has_terminal and find_spec("textual") is None:
        raise Error(f"hprof top needs textual: pip install textual. `hprof top {pid} | cat` does without")
    family_of(Remote(pid))
    if not has_terminal:
        from hprof.cli._top.plain import one_screen

        click.echo(one_screen(pid))
        return
    from hprof.cli._top.app import Top

    app = Top(pid)
    app.run()
    for path in app.dumps:
        click.echo(path)
    if app.return_code:
        raise click.exceptions.Exit(app.return_code)

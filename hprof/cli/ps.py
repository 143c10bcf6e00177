"""`hprof ps`"""

import click

from hprof.cli._remote.family import in_time, profiled


@click.command("ps")
def command() -> None:
    """List the processes in which hprof is running, with their memory, limit and trend.

    Workers stand under their master. No process is asked anything, so one that is stuck is listed too.
    """
    if not (members := profiled()):
        click.echo("No process is running with hprof. Start one with `hprof run`, or with HPROF=1.")
        return
    from hprof.cli._common.process_table import process_table
    from hprof.cli._remote.recorded import recorded, standing_of

    standings = map(standing_of, members, in_time(recorded, members))
    click.echo("\n".join(process_table(list(zip(members, standings, strict=True)))))

"""`hprof export`"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from hprof.cli._common.arguments import a_path
from hprof.cli._common.filters import Filters, filter_options
from hprof.cli._common.my_code import my_code_option
from hprof.cli._common.opening import open_filtered
from hprof.cli._common.progress import progress_bar
from hprof.cli._common.writing import writing
from hprof.config.values import suggestion
from hprof.errors import Error
from hprof.hooks.exporter import Exporter
from hprof.hooks.installed import installed_plugins
from hprof.notice import warn

if TYPE_CHECKING:
    from hprof.report.dump import Dump


class _Command(click.Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Formats"):
            formatter.write_dl(
                [(name, found.extension) for name, found in _exporters().items()] or [("none", "")]
            )


@click.command("export", cls=_Command)
@click.argument("path", type=a_path, default="hprof-dumps")
@click.option(
    "--format", "name", metavar="NAME", help="The format; by default, the one with FILE's extension."
)
@click.option(
    "-o", "--output", type=a_path, metavar="FILE", required=True, help="The file to write, or - for stdout."
)
@my_code_option
@filter_options
def command(path: str, name: str | None, output: str, filters: Filters) -> None:
    """Write a dump in another viewer's format.

    PATH is a dump, a recorder file or a folder, as for `hprof report`.
    """
    from hprof.report.dump import account_of

    exporter = _choose(name, output)
    with writing(output, path) as stream, progress_bar() as progress:
        dump = open_filtered(path, filters, progress)
        if account_of(dump).profile.is_filtered and next(dump.samples(), None) is None:
            hint = _why_none(dump, filters.resolve(dump.process))
            raise Error(f"no sample in {dump.path} passes the filter{hint}")
        _run(exporter, dump, stream)
    if not dump.complete:
        warn(f"{dump.path} was cut, so the export holds only a part of it")


def _exporters() -> dict[str, Exporter]:
    listed = installed_plugins().collect("hprof_exporters")
    return {exporter.name: exporter for exporter in listed if isinstance(exporter, Exporter)}


def _choose(name: str | None, output: str) -> Exporter:
    exporters = _exporters()
    if not exporters:
        raise Error("there are no formats: take export out of plugins.disable")
    choices = f": choose from {', '.join(exporters)}"
    if name is None:
        fitting = [
            found for found in exporters.values() if found.extension and output.endswith(found.extension)
        ]
        if not fitting:
            raise Error(f"the name {output} suggests no format, so --format is needed{choices}")
        return max(fitting, key=lambda found: len(found.extension))
    if name not in exporters:
        raise Error(f"there is no format {name}{suggestion(name, exporters) or choices}")
    return exporters[name]


def _why_none(dump: "Dump", conditions: Mapping[str, Any]) -> str:
    sampling, kinds = dump.record("sampling"), set(conditions.get("kind", ()))
    if kinds == {"stack"}:
        return (
            "" if sampling.get("stack_interval_ns") else ": set stacks.enabled = true to record stack samples"
        )
    if not (sampling.get("interval") or sampling.get("tracking")):
        return ": set sampling.enabled = true to record allocations"
    if kinds == {"native"} and not sampling.get("native"):
        return ": set sampling.native = true to record native allocations"
    return "" if len(dump.table("samples")["kind"]) else ": it holds only totals by stack"


def _run(exporter: Exporter, dump: "Dump", stream: BinaryIO) -> None:
    try:
        exporter.write(dump, stream)
    except (Error, OSError, MemoryError):
        raise
    except Exception as error:
        raise Error(f"the {exporter.name} exporter failed: {error!r}") from error

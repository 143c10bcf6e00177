"""The command line: one file a command, each with a click command named `command`."""

from hprof.engine.process.program import program_name
from hprof.imports import own, places

if program_name().partition(".")[0] == "hprof":  # before any import that the program's modules could mislead
    places.put_last_what_hides(own.LIBRARIES | {"click", "numpy", "rich", "textual"})

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

import click

import hprof
from hprof.cli._common.streams import prepare_stdout
from hprof.config.values import suggestion
from hprof.errors import Error
from hprof.native import why_unbuilt
from hprof.notice import warn


class _Commands(click.Group):
    """Imports only the command that is asked for, and plugins only if it is not one of hprof's own."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_own_commands(), *_plugin_commands()})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _own_commands():
            return _own_command(cmd_name)
        if cmd_name in _plugin_commands():
            return _plugin_commands()[cmd_name]
        hint = suggestion(cmd_name, self.list_commands(ctx)) or "; `hprof --help` lists them"
        raise Error(f"there is no command {cmd_name}{hint}")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        commands = ((name, self.get_command(ctx, name)) for name in self.list_commands(ctx))
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, command.get_short_help_str(200)) for name, command in commands if command]
            )


def _own_commands() -> list[str]:
    names = (name.removesuffix(".py") for name in os.listdir(__path__[0]) if name.endswith(".py"))
    return [name for name in names if not name.startswith("_")]


def _own_command(name: str) -> click.Command:
    try:
        command: click.Command = import_module(f"{__name__}.{name}").command
    except ModuleNotFoundError as error:
        if error.name not in sys.stdlib_module_names:
            raise
        missing = error

        def refuse(**arguments: object) -> None:
            raise missing

        everything = click.Argument(["words"], nargs=-1)
        settings = {"ignore_unknown_options": True}
        return click.Command(name, settings, refuse, [everything], help="Not available on this platform.")
    return command


def _plugin_commands() -> dict[str, click.Command]:
    from hprof.hooks.installed import installed_plugins

    commands = installed_plugins().collect("hprof_commands")
    return {
        command.name: command for command in commands if isinstance(command, click.Command) and command.name
    }


@click.group(
    cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(hprof.__version__, message="hprof %(version)s")
@click.pass_context
def _hprof(context: click.Context) -> None:
    """Find what uses a Python program's memory, which line allocated it, and who keeps it alive."""
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Every error is one line on stderr, and status 2."""
    prepare_stdout()
    try:
        with _hprof.make_context("hprof", list(sys.argv[1:] if arguments is None else arguments)) as context:
            _hprof.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as end:
        return end.exit_code
    except BrokenPipeError:  # as in `hprof report | head`; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (KeyboardInterrupt, click.Abort):
        return 128 + signal.SIGINT
    except (click.ClickException, Error, OSError, MemoryError) as error:
        warn(_one_line(error))
        return 2
    except ImportError as error:
        if error.name in sys.stdlib_module_names:
            warn(f"this needs the module {error.name}, which Python does not have on this platform")
        elif unbuilt := why_unbuilt():
            warn(unbuilt)
        else:
            raise
        return 2
    return 0


def _one_line(error: Exception) -> str:
    if isinstance(error, click.UsageError) and error.ctx:
        return f"{error.format_message()} (see `{error.ctx.command_path} --help`)"
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "there is not enough memory for this" if isinstance(error, MemoryError) else str(error)

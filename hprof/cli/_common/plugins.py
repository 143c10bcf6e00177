"""The flags by which commands are given the config."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from hprof.cli._common.arguments import a_path, an_assignment

_Function = TypeVar("_Function", bound=Callable[..., Any])


def config_options(function: _Function) -> _Function:
    """Add `-c FILE` as `file`, and `--set KEY=VALUE` as `assignments`."""
    file = click.option("-c", "--config", "file", type=a_path, metavar="FILE", help="Read this config file.")
    assignments = click.option(
        "--set", "assignments", type=an_assignment, metavar="KEY=VALUE", multiple=True, help="Set one option."
    )
    return file(assignments(function))

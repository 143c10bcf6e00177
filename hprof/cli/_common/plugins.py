"""The plugins and the config, as commands need them."""

import contextlib
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import click

from hprof.cli._common.arguments import a_path
from hprof.config.core import DISABLED_PLUGINS
from hprof.config.resolve import Layers
from hprof.config.sources import Sources
from hprof.errors import ConfigError
from hprof.hooks.manager import PluginManager

_Function = TypeVar("_Function", bound=Callable[..., Any])


@cache
def installed_plugins() -> PluginManager:
    """For commands and exporters, which must work whatever else is wrong with the config."""
    disabled = ()
    with contextlib.suppress(ConfigError):
        disabled = Layers(Sources.from_environment()).value(DISABLED_PLUGINS)[0]
    plugins = PluginManager()
    plugins.discover()
    plugins.load_enabled(disabled)
    return plugins


def config_options(function: _Function) -> _Function:
    """Add `-c FILE` as `file`, and `--set KEY=VALUE` as `assignments`."""
    file = click.option("-c", "--config", "file", type=a_path, metavar="FILE", help="Read this config file.")
    assignments = click.option(
        "--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Set one option."
    )
    return file(assignments(function))

"""The installed plugins, for the commands and for the analysis."""

import contextlib
from functools import cache

from hprof.config.core import DISABLED_PLUGINS
from hprof.config.resolve import Layers
from hprof.config.sources import Sources
from hprof.errors import ConfigError
from hprof.hooks.manager import PluginManager


def installed_plugins() -> PluginManager:
    """Loaded, but not started. They must work whatever else is wrong with the config."""
    disabled = ()
    with contextlib.suppress(ConfigError):
        disabled = Layers(Sources.from_environment()).value(DISABLED_PLUGINS)[0]
    plugins = _manager_without(tuple(disabled))
    plugins.discover()
    plugins.load_enabled(disabled)
    return plugins


@cache
def _manager_without(disabled: tuple[str, ...]) -> PluginManager:
    """It is kept, so that a plugin that was set aside stays so."""
    return PluginManager(for_analysis=True)

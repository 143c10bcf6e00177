"""Joins plugins and config: the config says which plugins load, and plugins say which keys exist."""

from hprof.config.core import DISABLED_PLUGINS
from hprof.config.resolve import Config, Layers
from hprof.config.sources import Sources
from hprof.config.values import suggestion
from hprof.hooks.manager import PluginManager, is_named
from hprof.notice import warn_once


def configure(sources: Sources) -> tuple[PluginManager, Config]:
    """Load the enabled plugins, without starting them. Raises ConfigError."""
    plugins = PluginManager()
    return plugins, reconfigure(plugins, sources)[0]


def reconfigure(plugins: PluginManager, sources: Sources) -> tuple[Config, list[str], list[str]]:
    """Read the sources again. Returns the config, the plugins just loaded, and those that are now disabled.

    The caller starts the first, and stops and removes the second. After a ConfigError nothing has changed.
    """
    layers = Layers(sources)
    disabled, origin = layers.value(DISABLED_PLUGINS)
    plugins.discover()
    loaded = plugins.load_enabled(disabled)
    try:
        config = layers.resolve(plugins.options(), plugins.absent_sections())
    except BaseException:
        for name in set(loaded) & set(plugins.active()):
            plugins.remove(name, "disabled")
        raise
    known = [plugin.name for plugin in plugins.states()]
    for name in disabled:
        if not is_named(name, known):
            warn_once(
                f"{origin}: plugins.disable names {name}, which is not installed{suggestion(name, known)}"
            )
    return config, loaded, [name for name in plugins.active() if is_named(name, disabled)]

"""Joins plugins and config: the config says which plugins load, and plugins say which keys exist."""

from hprof.config import mistakes
from hprof.config.core import DISABLED_PLUGINS
from hprof.config.resolve import Config, Layers
from hprof.config.sources import Sources
from hprof.config.values import suggestion
from hprof.hooks import usable_folder
from hprof.hooks.manager import PluginManager, is_named
from hprof.system.output_folder import absolute_path

_found_usable: set[str] = set()


def configure(sources: Sources, for_analysis: bool = False) -> tuple[PluginManager, Config]:
    """Load the enabled plugins, without starting them. Raises ConfigError."""
    plugins = PluginManager(for_analysis)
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
        if mistakes.is_service():
            config = with_usable_folder(config, sources)
    except BaseException:
        for name in set(loaded) & set(plugins.active()):
            plugins.remove(name, "disabled")
        raise
    known = [plugin.name for plugin in plugins.states()]
    for name in disabled:
        if not is_named(name, known):
            mistakes.tell_once(
                f"{origin}: plugins.disable names {name}, which is not installed{suggestion(name, known)}"
            )
    return config, loaded, [name for name in plugins.active() if is_named(name, disabled)]


def with_usable_folder(config: Config, sources: Sources) -> Config:
    """An `output_dir` that can't be written is a mistake, unless a flag or a call insists on it."""
    origin, base = config.origin("output_dir"), usable_folder.base_folder()
    folder = absolute_path(base, config["output_dir"])
    if origin in ("default", sources.origin) or folder in _found_usable:
        return config
    if not (cause := usable_folder.why_unusable(folder)):
        _found_usable.add(
            folder
        )  # so that the program may drop its privileges, and still change other options
    elif substitute := usable_folder.substitute(base):
        mistakes.report(
            f"{origin}: can't write to the output folder {folder}: {cause}", f"using {substitute}"
        )
        origins = {key: config.origin(key) for key in config if key != "output_dir"}
        return Config({**config, "output_dir": substitute}, origins)
    return config

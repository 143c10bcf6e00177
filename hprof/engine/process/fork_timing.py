"""Decides whether the engine hears of a fork at once, or only when the child first needs it."""

from hprof.engine.context import Part
from hprof.hooks.guarded import Plugin
from hprof.hooks.specs import LISTING_HOOKS
from hprof.native import _core


class ForkTiming(Part):
    """A plugin is promised `hprof_fork` in a new child, and `hprof_stop` when that ends.

    hprof's own plugins do without both in a child that is brief or idle, and that keeps a fork cheap.
    """

    def _settings_changed(self) -> None:
        _core.tell_of_forks_at_once(any(map(_follows_the_process, self._context.plugins.states())))


def _follows_the_process(plugin: Plugin) -> bool:
    is_bundled = plugin.entry_point is not None and plugin.entry_point.is_bundled
    return (
        plugin.state == "active"
        and not is_bundled
        and not LISTING_HOOKS.issuperset({*plugin.hooks} - {"hprof_inspect"})
    )

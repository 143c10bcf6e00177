"""Asks the plugins about a dump, and keeps what they say."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from hprof.analysis.inspection import thresholds
from hprof.analysis.inspection.groups import Groups
from hprof.analysis.inspection.inspection import Inspection, Piece, Remarks
from hprof.analysis.inspection.yours import Yours
from hprof.analysis.owners.ownership import Ownership
from hprof.dumpfile.contents import Contents
from hprof.hooks.installed import installed_plugins

_HOOK = "hprof_inspect"
# hprof's own plugin names no object, so an answer without advice need not wait for it.
_ONLY_ADVISES = "advice"


class Saving(NamedTuple):
    """A plugin's piece of advice. It is `told` if it is among the few that the text has room for."""

    kind: str
    bytes: int
    finding: str
    change: str
    path: tuple[str, ...]
    is_told: bool

    @property
    def sentence(self) -> str:
        """A finding may begin with a name from the code, whose letters must stay as they are."""
        return (
            re.sub(r"^(the|an?) ", lambda found: found[0].capitalize(), self.finding).removesuffix(".") + "."
        )


class Inspector:
    """Names the tree's objects as the plugins ask, and keeps their advice."""

    def __init__(self, contents: Contents, tree: Ownership) -> None:
        self._contents, self._groups, self._yours = contents, Groups(tree), Yours(tree)
        self._plugins = installed_plugins()
        self._pieces: list[Piece] = []
        for plugin in self._plugins.states():
            if plugin.name != _ONLY_ADVISES:
                self._ask(plugin.name)

    @cached_property
    def savings(self) -> list[Saving]:
        """Largest first."""
        self._ask(_ONLY_ADVISES)
        pieces = sorted(self._pieces, key=lambda piece: -piece.saving_bytes)
        least = max(self._contents.record("process").get("rss_bytes", 0) * thresholds.LEAST_TOLD_SHARE, 1)
        return [
            Saving(
                *piece[1:],
                tuple(self._groups.path(piece.nodes)),
                rank < thresholds.MOST_TOLD and piece.saving_bytes >= least,
            )
            for rank, piece in enumerate(pieces[: thresholds.MOST_PIECES])
        ]

    def _ask(self, name: str) -> None:
        plugins, remarks = self._plugins, Remarks([], [])
        if any(
            each.name == name and each.state == "active" and _HOOK in each.hooks for each in plugins.states()
        ):
            plugins.call_one(name, _HOOK, heap=Inspection(self._contents, self._groups, self._yours, remarks))
            if name in plugins.active():
                for nodes, text in remarks.names:
                    self._groups.tree.graph.given_names.give(nodes, text)
                self._pieces += remarks.pieces


def of_one_moment(dumps: Iterable[Sequence[Saving]]) -> list[Saving]:
    """Dumps of one process may have the same objects, so only the one that saves the most counts."""
    best, *others = sorted(dumps, key=lambda savings: -sum(each.bytes for each in savings))
    kinds = {each.kind for each in best}
    return [
        *best,
        *(each for savings in others for each in savings if not each.bytes and each.kind not in kinds),
    ]

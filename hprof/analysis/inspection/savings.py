"""Asks the plugins about a dump, and keeps what they say."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hprof.analysis.inspection import thresholds
from hprof.analysis.inspection.groups import Groups
from hprof.analysis.inspection.inspection import Inspection, Piece, Remarks
from hprof.analysis.inspection.yours import Yours
from hprof.analysis.owners.ownership import Ownership
from hprof.dumpfile.contents import Contents
from hprof.hooks.installed import installed_plugins

_HOOK = "hprof_inspect"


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


def inspect(contents: Contents, tree: Ownership) -> list[Saving]:
    """Names the tree's objects as the plugins ask, and returns their advice, largest first."""
    plugins, groups, yours = installed_plugins(), Groups(tree), Yours(tree)
    pieces: list[Piece] = []
    for plugin in plugins.states():
        if plugin.state == "active" and _HOOK in plugin.hooks:
            remarks = Remarks([], [])
            plugins.call_one(plugin.name, _HOOK, heap=Inspection(contents, groups, yours, remarks))
            if plugin.name in plugins.active():
                for nodes, text in remarks.names:
                    tree.graph.given_names.give(nodes, text)
                pieces += remarks.pieces
    pieces.sort(key=lambda piece: -piece.saving_bytes)
    least = max(contents.record("process").get("rss_bytes", 0) * thresholds.LEAST_TOLD_SHARE, 1)
    return [
        Saving(
            *piece[1:],
            tuple(groups.path(piece.nodes)),
            rank < thresholds.MOST_TOLD and piece.saving_bytes >= least,
        )
        for rank, piece in enumerate(pieces[: thresholds.MOST_PIECES])
    ]


def of_one_moment(dumps: Iterable[Sequence[Saving]]) -> list[Saving]:
    """Dumps of one process may have the same objects, so only the one that saves the most counts."""
    best, *others = sorted(dumps, key=lambda savings: -sum(each.bytes for each in savings))
    kinds = {each.kind for each in best}
    return [
        *best,
        *(each for savings in others for each in savings if not each.bytes and each.kind not in kinds),
    ]

"""Finds the suspects: what accumulates, who holds it, and where it was allocated."""

from itertools import takewhile
from operator import eq

import numpy as np

from hprof.analysis.allocations.blocks import Blocks
from hprof.analysis.graph.graph import Reach
from hprof.analysis.owners.owner_sets import FEW
from hprof.analysis.owners.ownership import Ownership
from hprof.analysis.suspects import owned, thresholds, unowned
from hprof.analysis.suspects.growth import GrowthHistory
from hprof.analysis.suspects.ranking import ranked
from hprof.analysis.suspects.suspect import Suspect
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.names import OUT_OF_MEMORY_REASONS


def find_suspects(contents: Contents, tree: Ownership | None, blocks: Blocks) -> list[Suspect]:
    """The suspects of a dump with a graph, or with samples; the likeliest leak first."""
    loose = np.flatnonzero(blocks.is_block & (blocks.owner == 0))
    total = int(blocks.bytes[loose].sum()) + (int(tree.bytes[0]) if tree else 0)
    least = max(thresholds.LEAST_BYTES, int(total * thresholds.LEAST_SHARE_IF_GROWING))
    suspects = owned.from_tree(tree, least) if tree else []
    if tree and not contents.complete:  # what seems to have no owner may have one beyond the cut
        suspects = [suspect for suspect in suspects if suspect.kind == "retained"]
        loose = np.union1d(loose, np.flatnonzero(tree.reach[blocks.owner] != Reach.ROOTED))
    suspects += unowned.from_samples(blocks, loose, least, tree is not None and contents.complete)
    history = GrowthHistory(contents, blocks)
    for suspect in suspects:
        suspect.sites = blocks.sites(suspect.rows)
        suspect.is_being_built = suspect.kind == "unrooted" and _is_being_built(suspect, blocks)
        suspect.growth = history.growth_of(suspect.rows, suspect.bytes)
    return ranked(suspects, blocks, total, contents.record("process").get("reason") in OUT_OF_MEMORY_REASONS)


def _is_being_built(suspect: Suspect, blocks: Blocks) -> bool:
    """What `list()`, `fetchall()` or `json.loads()` builds is on the C stack alone until the call returns."""
    if suspect.count > FEW or suspect.is_hidden_cycle or not suspect.sites:
        return False
    made = [frame for frame in reversed(suspect.sites[0].stack) if not frame.native]
    for thread in blocks.profile.threads():
        now = [frame for frame in reversed(thread.stack) if not frame.native]
        shared = sum(1 for _ in takewhile(bool, map(eq, made, now)))
        if shared and shared >= min(len(made), len(now)) - thresholds.MOST_DIFFERING_FRAMES:
            return True
    return False

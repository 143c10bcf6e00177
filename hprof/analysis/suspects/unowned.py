"""Suspects with an allocating line and no owner: native memory, and all in a file without a graph."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from hprof.analysis.allocations.blocks import Blocks, Rows
from hprof.analysis.allocations.lines import line_key
from hprof.analysis.allocations.user_code import UserCode
from hprof.analysis.suspects import thresholds
from hprof.analysis.suspects.suspect import Suspect
from hprof.dumpfile.model import Frame, Site


def from_samples(blocks: Blocks, rows: Rows, least: int, has_graph: bool) -> list[Suspect]:
    """With a whole graph, a block of Python's allocators that no object owns is some C code's, too."""
    lines: dict[Frame | None, int] = {}
    line_of = blocks.by_stack(
        rows, lambda stack: lines.setdefault(line_key(blocks.user_code.location(stack)), len(lines))
    )
    keys = line_of.astype(np.intp) * 2 + (blocks.native[rows] | (has_graph & (blocks.heap[rows] == 0)))
    sums = np.bincount(keys, blocks.bytes[rows])
    suspects = []
    for key in np.flatnonzero(sums >= least):
        own = rows[keys == key]
        kind, name = ("native", "malloc") if key % 2 else ("allocated", "")
        suspects.append(Suspect(kind, name, int(sums[key]), own, count=blocks.typical_count(own)))
    return suspects


def from_sites(sites: Sequence[Site], user_code: UserCode) -> list[Suspect]:
    """All that a recorder file can say: which lines allocated the most."""
    by_line: dict[tuple[Frame | None, bool], list[Site]] = defaultdict(list)
    for site in sites:
        if not user_code.is_library_import(site.stack):
            by_line[line_key(user_code.location(site.stack)), site.native].append(site)
    least = max(thresholds.LEAST_BYTES, sum(site.live_bytes for site in sites) * thresholds.LEAST_SHARE)
    suspects = []
    for (_, native), same in by_line.items():
        kind, name = ("native", "malloc") if native else ("allocated", "")
        if (amount := sum(site.live_bytes for site in same)) >= least:
            suspects.append(Suspect(kind, name, amount, sites=same))
    return sorted(suspects, key=lambda suspect: -suspect.bytes)[: thresholds.MOST_SUSPECTS]


def from_later_sites(
    earlier: Sequence[Site], later: Sequence[Site], known: Sequence[Suspect], user_code: UserCode
) -> list[Suspect]:
    """The lines that took more memory after a dump than any of the suspects that are `known` from it."""
    before: Counter[object] = Counter()
    for site in earlier:
        before[site.stack, site.native] += site.live_bytes
    added = [
        site._replace(live_bytes=site.live_bytes - before[site.stack, site.native])
        for site in later
        if site.live_bytes > thresholds.LATE_GROWTH_FACTOR * before[site.stack, site.native]
    ]
    largest = max((suspect.bytes for suspect in known), default=0)
    first_stacks = {site.stack for suspect in known[:1] for site in suspect.sites}
    return [
        suspect
        for suspect in from_sites(added, user_code)
        if suspect.bytes > largest and suspect.sites[0].stack not in first_stacks
    ]

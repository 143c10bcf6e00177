"""The answer of `hprof why` as plain data."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hprof.analysis.account.process_account import ProcessAccount
from hprof.analysis.graph.labels import type_name
from hprof.analysis.queries.why import find_holdings
from hprof.dumpfile.schema import ObjectFlag
from hprof.report.site_encoder import SiteEncoder

_SITES_EACH = 20


def build(account: ProcessAccount, what: str | int | None, by_line: bool = False) -> list[dict[str, Any]]:
    """With `by_line`, each of a holding's `sites` is the sum of one line, as the text shows it.

    The text also gets the `cut` of a hidden cycle, which the JSON has as a step of the path.
    """
    analysis, profile = account.analysis, account.profile
    tree, blocks, encoder = analysis.tree, analysis.blocks, SiteEncoder(analysis.contents)
    encode: Callable[..., object] = partial(encoder.lines, with_callers=True) if by_line else encoder.sites
    passing = profile.sample_rows()
    return [
        {
            "kind": tree.kind(holding.node),
            "type": type_name(analysis.graph, holding.node),
            "id": int(analysis.graph.address[holding.node]),
            "count": holding.objects,
            "estimated": profile.is_filtered
            or what is None
            or bool(analysis.graph.flags[holding.node] & ObjectFlag.SAMPLED_ONLY),
            "retained_bytes": holding.bytes,
            "path": holding.path,
            "other_paths": holding.other_paths,
            "examples": holding.examples,
            "sites": encode(blocks.sites(np.intersect1d(holding.rows, passing)), _SITES_EACH, only_live=True),
        }
        | ({"cut": holding.cut} if by_line else {})
        for holding in find_holdings(analysis, what, profile)
    ]

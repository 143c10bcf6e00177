"""The labels under which a suspect's memory was allocated."""

import math
from typing import Final

from hprof.analysis.allocations.site_labels import LabelBytes, bytes_by_label
from hprof.analysis.suspects.during import thresholds
from hprof.analysis.suspects.suspect import Suspect

# Their bytes are pages that were freed or written to, which is not what a sample's labels tell of.
_UNLABELLED_KINDS: Final = ("free", "copied")


def labels_of(suspect: Suspect) -> list[LabelBytes]:
    """Most bytes first. They are shares of the suspect's bytes, unless its samples fall short of those.

    Then some of it is older than the sampling, and nothing is known of that part's labels.
    """
    sites = suspect.all_sites or suspect.sites
    live = sum(site.live_bytes for site in sites)
    error = math.hypot(*(site.live_error for site in sites))
    if suspect.kind in _UNLABELLED_KINDS or error > live * thresholds.MOST_ERROR_FOR_LABELS:
        return []
    is_sampled = suspect.bytes <= live + thresholds.ERRORS_IF_ALL_SAMPLED * error
    return bytes_by_label(sites, suspect.bytes if is_sampled else None)


def leading(suspect: Suspect) -> list[list[LabelBytes]]:
    """For each key, the values that account for much of the suspect."""
    by_key: dict[str, list[LabelBytes]] = {}
    for each in labels_of(suspect):
        if each.bytes >= suspect.bytes * thresholds.LEAST_SHARE_OF_LABEL > 0:
            by_key.setdefault(each.key, []).append(each)
    return list(by_key.values())

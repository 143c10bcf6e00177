"""Runs each search, and passes on the pieces that matter."""

import hprof

from . import thresholds
from .columns import categories
from .duplicates import duplicates
from .empty import mostly_empty
from .numbers import number_lists
from .records import same_keys
from .slots import slots
from .survey import Survey
from .views import views


def advise(heap: hprof.Inspection) -> None:
    resident = heap.record("process").get("rss_bytes", 0)
    survey = Survey(heap, max(thresholds.LEAST_BYTES, resident * thresholds.LEAST_SHARE))
    claimed: set[int] = set()
    # Where two changes would free the same objects, the one that comes first here is the better one.
    for search in (categories, views, mostly_empty, same_keys, number_lists, slots, duplicates):
        for piece in sorted(search(survey), key=lambda piece: -piece.saving):
            is_new = claimed.isdisjoint(piece.groups)
            if is_new and piece.saving >= survey.least and heap.is_yours(int(piece.nodes[0])):
                claimed |= piece.groups
                heap.advise(
                    piece.nodes,
                    piece.kind,
                    round(min(piece.saving, resident or 2**62)),
                    piece.finding,
                    piece.change,
                )

"""One figure for how much a program grew between two dumps: what `hprof diff --fail-above` goes by."""

from typing import NamedTuple

from hprof.analysis.account.process_account import ProcessAccount
from hprof.analysis.allocations.noise import is_beyond_chance
from hprof.analysis.queries.comparison import Comparison
from hprof.errors import Error


class Growth(NamedTuple):
    """Without `is_of_objects` it is an estimate of all live memory, native memory included."""

    bytes: int
    is_of_objects: bool


def growth_of(old: ProcessAccount, new: ProcessAccount, comparison: Comparison) -> Growth:
    """Not the RSS, which moves with what allocators keep and with the files that are mapped.

    The objects' sizes are exact, so the samples count only where they show more than that beyond chance.
    """
    for contents in (old.analysis.contents, new.analysis.contents):
        if not contents.complete:
            raise Error(f"{contents.path} was cut short, so it can't show how much the program grew")
    sampled = sum(line.new_bytes - line.old_bytes for line in comparison.lines)
    error = sum(line.error_bytes**2 for line in comparison.lines) ** 0.5
    are_sampled = all(len(side.analysis.contents.table("sites")["stack"]) for side in (old, new))
    before, after = old.analysis.heap_totals, new.analysis.heap_totals
    if before and after and not new.profile.is_filtered:
        exact = after["bytes"] - before["bytes"]
        if not (are_sampled and sampled > exact and is_beyond_chance(sampled - exact, error)):
            return Growth(exact, True)
    elif not are_sampled:
        raise Error("to show how much the program grew, both files need samples, or objects and no filter")
    return Growth(sampled if is_beyond_chance(sampled, error) else 0, False)

"""Checks the walk's guesses at references in native memory against the reference counts.

A word that holds an object's address may be stale, or borrowed. It is believed only if the object has a
count that no other reference explains, and if the same field of other such holders passes that test too.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.graph.columns import Columns
from hprof.analysis.graph.decoding.links import AddedEdges
from hprof.analysis.graph.thresholds import (
    LEAST_COMMON_ROUTE,
    LEAST_COMMON_SHARE,
    LEAST_ROOTED_WITNESSES,
    MOST_REFUTED_SHARE,
)
from hprof.dumpfile.schema import EdgeKind, ObjectFlag
from hprof.dumpfile.table import Table

_UNCOUNTED = ObjectFlag.IMMORTAL | ObjectFlag.SYNTHETIC | ObjectFlag.OWN


class _Guesses(NamedTuple):
    """Columns, as in the table `hidden`. A `place` is one word, which several sources may reach."""

    source: NDArray[np.int32]
    target: NDArray[np.int32]
    place: NDArray[Any]
    route: NDArray[Any]
    depth: NDArray[Any]
    doubt: NDArray[Any]
    library: NDArray[Any]

    def rows(self, which: NDArray[Any]) -> "_Guesses":
        return _Guesses(*(column[which] for column in self))


def confirmed_edges(
    graph: Columns, table: Table, unexplained: NDArray[Any], is_rooted: NDArray[np.bool_]
) -> AddedEdges:
    """The guesses that account for all the `unexplained` references to an object that has no root."""
    source, target = np.split(graph.index_of(np.concatenate([table["object"], table["target"]])), 2)
    guesses = _Guesses(source, target, *(table[name] for name in _Guesses._fields[2:]))
    guesses = guesses.rows((source > 0) & (graph.flags[target] & _UNCOUNTED == 0))
    guesses = _without_known(graph, _nearest(graph, guesses, is_rooted, unexplained))
    route = _routes(graph, guesses)
    counted = _allot(guesses, route, unexplained)
    sound = ~_is_unsound(route, counted, is_rooted[guesses.source])[route]
    guesses, route = guesses.rows(sound), route[sound]
    guesses = guesses.rows(_allot(guesses, route, unexplained) & ~is_rooted[guesses.target])

    # One word is one count. Any further source that reaches it has a borrowed edge.
    kinds = np.full(len(guesses.place), EdgeKind.UNSEEN | EdgeKind.FOUND | EdgeKind.BORROWED, np.uint8)
    firsts = np.unique(guesses.place, return_index=True)[1]
    kinds[firsts] ^= EdgeKind.BORROWED
    targets, counts = np.unique(guesses.target[firsts], return_counts=True)
    whole = np.isin(guesses.target, targets[counts == unexplained[targets]])
    return AddedEdges(guesses.source[whole], guesses.target[whole], kinds[whole], guesses.library[whole])


def _nearest(
    graph: Columns, guesses: _Guesses, is_rooted: NDArray[np.bool_], unexplained: NDArray[Any]
) -> _Guesses:
    """Each word goes to the sources that reach it most surely and most directly.

    A source with a root keeps its claim from further off: it may share a block with that block's wrapper.
    But one that mostly has the wrappers' addresses too, without counts, is an index that holds nothing.
    Any other keeps it if its route is a common one, which that of a stale pointer is not.
    """
    guesses = guesses.rows(np.lexsort((guesses.depth, guesses.doubt, guesses.place)))
    best = guesses.place.searchsorted(guesses.place)
    source, wrapper = guesses.source, guesses.source[best]
    shares = is_rooted[source] & (source != wrapper) & ~is_rooted[wrapper]
    borrowed = _pairs(source, guesses.target)[unexplained[guesses.target] == 0]
    sources, source_of = np.unique(source, return_inverse=True)
    votes = np.where(np.isin(_pairs(source[shares], wrapper[shares]), borrowed), 1, -1)
    is_index = np.bincount(source_of[shares], votes, len(sources))[source_of] > 0
    route = _routes(graph, guesses)
    uses = np.bincount(route)[route]
    is_common = (
        (uses >= LEAST_COMMON_ROUTE) & (uses >= uses[best] * LEAST_COMMON_SHARE) & (guesses.doubt == 0)
    )
    is_near = (guesses.depth == guesses.depth[best]) | is_rooted[source] | is_common
    return guesses.rows(is_near & ~is_index & (guesses.doubt == guesses.doubt[best]))


def _routes(graph: Columns, guesses: _Guesses) -> NDArray[np.intp]:
    """A number for each guess, the same for those that follow the same offsets from the same type."""
    return np.unique(_pairs(graph.type[guesses.source], guesses.route), return_inverse=True)[1]


def _pairs(firsts: NDArray[Any], seconds: NDArray[Any]) -> NDArray[np.int64]:
    pairs: NDArray[np.int64] = firsts.astype(np.int64) << 32 | seconds.astype(np.int64) & 0xFFFFFFFF
    return pairs


def _without_known(graph: Columns, guesses: _Guesses) -> _Guesses:
    """A word that tp_traverse has reported is an edge already, and says nothing about its route."""
    edges = graph.edges_of(np.unique(guesses.source))
    known = _pairs(graph.edge_source(edges), graph.edge_target[edges])
    is_known = np.isin(_pairs(guesses.source, guesses.target), known)
    # From further off, a source may reach another's word for the same object.
    is_nearest = guesses.depth == guesses.depth[guesses.place.searchsorted(guesses.place)]
    return guesses.rows(~is_known & ~np.isin(guesses.place, guesses.place[is_known & is_nearest]))


def _allot(guesses: _Guesses, route: NDArray[np.intp], unexplained: NDArray[Any]) -> NDArray[np.bool_]:
    """Which guesses their targets have a count for. The routes that most often find one are served first."""
    spare = unexplained[guesses.target]
    support = np.bincount(route, np.where(spare > 0, 1, -1))[route]
    order = np.lexsort((guesses.doubt, guesses.depth, -support, guesses.target))
    firsts = order[np.sort(np.unique(guesses.place[order], return_index=True)[1])]
    targets = guesses.target[firsts]
    served = firsts[np.arange(len(firsts)) - targets.searchsorted(targets) < spare[firsts]]
    return np.isin(guesses.place, guesses.place[served])


def _is_unsound(
    route: NDArray[np.intp], counted: NDArray[np.bool_], from_root: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """For each route, whether it holds no count. A few healthy holders outweigh many that have leaked."""
    refuted, rooted = np.bincount(route, ~counted), np.bincount(route, from_root)
    witnesses = np.bincount(route, ~counted & from_root)
    is_unsound: NDArray[np.bool_] = refuted > np.bincount(route) * MOST_REFUTED_SHARE
    return is_unsound | (witnesses >= LEAST_ROOTED_WITNESSES) & (witnesses > rooted / 2)

"""The live sampled blocks, each joined to the object that owns it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis import residency
from hprof.analysis.graph import Graph
from hprof.analysis.index import RowIndex
from hprof.analysis.origins import Origins
from hprof.analysis.profile import Profile
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Frame, Site
from hprof.dumpfile.schema import SAMPLE_KINDS

Rows = NDArray[np.intp]

_NATIVE, _STACK = SAMPLE_KINDS.index("native"), SAMPLE_KINDS.index("stack")
_MAX_PREHEADER = 64  # an object starts at most this far into its own block


class Blocks:
    """Columns with a row for each row of the samples table. `bytes` is what the sample stands for."""

    def __init__(self, contents: Contents, graph: Graph | None, origins: Origins) -> None:
        self.profile = Profile(contents)
        self.origins = origins
        samples = contents.table("samples")
        self.stack: NDArray[np.int64] = samples["stack"]
        self.time_ns: NDArray[np.int64] = samples["time_ns"]
        self.heap: NDArray[np.int64] = samples["heap"]
        self.native: NDArray[np.bool_] = samples["kind"] == _NATIVE
        self.is_block: NDArray[np.bool_] = samples["kind"] < _STACK
        self.weight = self.profile.weights * self.is_block
        self._size = samples["size"].astype(np.float64)
        self.bytes = self.weight * self._size
        self.absent = np.zeros(
            samples.rows
        )  # how many of those bytes were never touched, and so take no memory
        if untouched := residency.untouched(contents):
            rows = RowIndex(samples["address"], aligned=True).find(np.array(list(untouched), np.uint64))
            self.absent[rows[rows >= 0]] = np.array(list(untouched.values()), np.float64)[rows >= 0]
            self.absent = np.minimum(self.absent, self._size) * self.weight
            self.bytes -= self.absent
        self.owner = np.zeros(samples.rows, np.int32)  # a node, or 0
        self.counted = np.zeros(samples.rows, np.bool_)  # whether the owner's size includes the block
        self.is_object = np.zeros(samples.rows, np.bool_)  # whether the block is the owner itself
        if graph is not None:
            self._join(contents, graph)

    def sites(self, rows: Rows) -> list[Site]:
        """The sites of these blocks, most live bytes first. Peaks and totals are the live figures."""
        keys = np.stack([self.stack[rows], self.native[rows], self.heap[rows]], 1)
        keys, site_of = np.unique(keys, axis=0, return_inverse=True)
        weight = self.weight[rows]
        sums = [
            np.bincount(site_of.ravel(), values, len(keys)).tolist()
            for values in (self.bytes[rows], weight * (weight - 1) * self._size[rows] ** 2, weight)
        ]
        sites = [
            Site(
                *(self.profile.stack(stack), bool(native), round(live), round(variance**0.5), round(count)),
                *(round(live), round(live), round(count), self.profile.heap_name(heap)),
            )
            for (stack, native, heap), live, variance, count in zip(keys.tolist(), *sums, strict=True)
        ]
        return sorted(sites, key=lambda site: -site.live_bytes)

    def typical_count(self, rows: Rows) -> int:
        """How many blocks of the typical size these make. A few tiny ones would swamp a true count."""
        if not len(rows):
            return 0
        rows = rows[np.argsort(self._size[rows])]
        so_far = (self._size[rows] * self.weight[rows]).cumsum()
        return round(float(so_far[-1] / max(self._size[rows[so_far.searchsorted(so_far[-1] / 2)]], 1)))

    def by_stack(self, rows: Rows, question: Callable[[tuple[Frame, ...]], object]) -> NDArray[Any]:
        """Each row's answer to a question about its stack."""
        stacks, stack_of = np.unique(self.stack[rows], return_inverse=True)
        return np.array([question(self.profile.stack(stack)) for stack in stacks])[stack_of]

    def share(self, rows: Rows, question: Callable[[tuple[Frame, ...]], object]) -> float:
        """The share of these blocks' bytes whose stack the question is true of."""
        total = self.bytes[rows].sum()
        return float(self.bytes[rows] @ self.by_stack(rows, question) / total) if total else 0.0

    def _join(self, contents: Contents, graph: Graph) -> None:
        owners = contents.table("owners")
        rows = RowIndex(contents.table("samples")["address"], aligned=True).find(owners["block"])
        found = rows >= 0
        rows = rows[found]
        self.owner[rows] = graph.index_of(owners["object"][found])
        self.counted[rows] = owners["counted"][found] != 0
        self.is_object[rows] = (owners["object"] - owners["block"] <= _MAX_PREHEADER)[found]

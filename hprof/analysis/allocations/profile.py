"""A dump's stacks, allocation sites, samples and threads."""

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.site_labels import FileLabels, SiteNumbers
from hprof.analysis.allocations.sites import largest_first
from hprof.analysis.allocations.stacks import Stacks
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.filter import SampleFilter, passing_parts
from hprof.dumpfile.heap_keys import address_of
from hprof.dumpfile.model import Frame, Labels, Sample, Site, labelled, portions_of
from hprof.dumpfile.schema import SAMPLE_KINDS, TABLES, THREAD_STATES
from hprof.dumpfile.table import Table

_BATCH = 4096


class Thread(NamedTuple):
    thread_id: int
    interpreter_id: int
    name: str
    state: str
    stack: tuple[Frame, ...]


class Profile:
    """All that a file says about allocations, apart from the object graph."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._samples = contents.table("samples")
        self._stacks = Stacks(contents)
        self.labels = FileLabels(contents)
        self.filters: tuple[SampleFilter, ...] = ()

    def filtered(self, **conditions: object) -> "Profile":
        """A view with only the samples that pass a `SampleFilter`, and the sites that those make up."""
        view = copy.copy(self)
        if (added := SampleFilter.of(**conditions)) != SampleFilter():
            view.filters = (*self.filters, added)
        return view

    @property
    def is_filtered(self) -> bool:
        return bool(self.filters)

    def stack(self, stack: int | np.integer[Any]) -> tuple[Frame, ...]:
        """The frames of a stack id, innermost first."""
        return self._stacks.expand(int(stack))[0]

    def truncated(self, stack: int | np.integer[Any]) -> bool:
        return self._stacks.expand(int(stack))[1]

    def heap_name(self, heap: int) -> str:
        return str(self._contents.record("heaps").get(str(heap), f"heap {heap}" if heap else "python"))

    @cached_property
    def is_block(self) -> NDArray[np.bool_]:
        """For each row of the samples table, whether it is an allocation rather than a look at a thread."""
        return np.asarray(self._samples["kind"] < SAMPLE_KINDS.index("stack"))

    @cached_property
    def is_native(self) -> NDArray[np.bool_]:
        """For each row of the samples table, whether it is an allocation outside Python's allocators."""
        return np.asarray(self._samples["kind"] == SAMPLE_KINDS.index("native"))

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        """For each row of the samples table, the number of allocations that it stands for."""
        size, interval = self._samples["size"], self._samples["interval"]
        weights = np.ones(self._samples.rows)
        sampled = (interval > 0) & (size > 0)
        weights[sampled] = -1 / np.expm1(-size[sampled] / interval[sampled])
        return weights

    def sites(self) -> list[Site]:
        """The allocation sites, most live bytes first. Under a filter, they come from the samples."""
        if self.filters and not self.filters_sites(self.filters):
            return self.estimate_sites(self.sample_rows(), self.weights * self._samples["size"])
        sites = self._to_sites(_rows(self._contents.table("sites")), self.labels.of_sites())
        return largest_first(
            passing_parts(sites, self.filters, self._contents.record("process").get("pid", 0))
        )

    def filters_sites(self, filters: Iterable[SampleFilter]) -> bool:
        """A recorder file has no samples, but its sites know their labels."""
        return not self._samples.rows and any(each.labels for each in filters)

    def live_sites(self, most: int | None = None) -> list[Site]:
        """Of the file's sites, the largest that hold something. Most don't, and their stacks take time."""
        table = self._contents.table("sites")
        live = table["live_bytes"]
        rows = np.argsort(-live, kind="stable")[: np.count_nonzero(live)][:most]
        columns = (table[column][rows].tolist() for column in TABLES["sites"])
        return self._to_sites(zip(*columns, strict=True), self.labels.of_sites())

    def estimate_sites(self, rows: NDArray[np.intp], sample_bytes: NDArray[np.float64]) -> list[Site]:
        """The sites that some samples make up, given the bytes that each row of the table stands for.

        Samples are of live blocks only, so the peak and the totals are the live figures.
        """
        samples, rows = self._samples, rows[self.is_block[rows]]
        keys = np.stack([samples["stack"][rows], self.is_native[rows], samples["heap"][rows]], 1)
        keys, site_of = np.unique(keys, axis=0, return_inverse=True)
        weight, size = self.weights[rows], samples["size"][rows].astype(np.float64)
        lives, variances, counts = (
            np.bincount(site_of.ravel(), values, len(keys)).tolist()
            for values in (sample_bytes[rows], weight * (weight - 1) * size**2, weight)
        )
        figures = zip(keys.tolist(), map(round, lives), variances, map(round, counts), strict=True)
        sites = (
            (*key, live, round(variance**0.5), count, live, live, count)
            for key, live, variance, count in figures
        )
        labels = samples["labels"][rows]
        has_labels = labels != 0
        parts, part_of = np.unique(
            np.column_stack([keys[site_of.ravel()[has_labels]], labels[has_labels]]),
            axis=0,
            return_inverse=True,
        )
        amounts = np.bincount(part_of.ravel(), sample_bytes[rows[has_labels]], len(parts)).tolist()
        portions = ((*part, round(amount)) for part, amount in zip(parts.tolist(), amounts, strict=True))
        return self._to_sites(sites, self.labels.by_site(portions))

    def sample_rows(self, **conditions: object) -> NDArray[np.intp]:
        """The rows of the samples table that pass a `SampleFilter`."""
        passing = np.ones(self._samples.rows, np.bool_)
        for sample_filter in (*self.filters, SampleFilter.of(**conditions)):
            for mask in self._masks(sample_filter):
                passing &= mask
        return np.flatnonzero(passing)

    def oldest_first(self, **conditions: object) -> NDArray[np.intp]:
        """The `sample_rows` in order of time."""
        rows = self.sample_rows(**conditions)
        return rows[np.argsort(self._samples["time_ns"][rows], kind="stable")]

    def threads(self) -> list[Thread]:
        """Later rows for a thread fill in what earlier ones left out."""
        threads: dict[tuple[int, int], Thread] = {}
        for thread_id, interpreter_id, name, state, stack in _rows(self._contents.table("threads")):
            thread = Thread(thread_id, interpreter_id, name, _word(THREAD_STATES, state), self.stack(stack))
            if earlier := threads.get(thread[:2]):
                thread = (thread if thread.stack else earlier)._replace(name=name or earlier.name)
            threads[thread_id, interpreter_id] = thread
        return list(threads.values())

    def _to_sites(
        self, rows: Iterable[tuple[Any, ...]], by_site: Mapping[SiteNumbers, list[tuple[Labels, int]]]
    ) -> list[Site]:
        """`rows` have the columns of the `sites` table."""
        return largest_first(
            labelled(
                Site(
                    self.stack(stack),
                    bool(native),
                    live,
                    error,
                    count,
                    peak,
                    total,
                    calls,
                    self.heap_name(heap),
                ),
                portions_of(by_site.get((stack, native, heap), ()), live),
            )
            for stack, native, heap, live, error, count, peak, total, calls in rows
        )

    def visit(self, rows: NDArray[np.intp]) -> Iterator[Sample]:
        pid = self._contents.record("process").get("pid", 0)
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            columns = [self._samples[column][batch].tolist() for column in TABLES["samples"]]
            for row in zip(*columns, self.weights[batch].tolist(), strict=True):
                kind, time_ns, thread, interpreter, state, stack, number, heap, address, size = row[:10]
                sample = Sample(
                    _word(SAMPLE_KINDS, kind),
                    time_ns,
                    pid,
                    thread,
                    interpreter,
                    _word(THREAD_STATES, state),
                    *self._stacks.expand(stack),
                    number,
                    self.heap_name(heap),
                    address_of(address),
                    size,
                    row[-1],
                )
                yield labelled(sample, self.labels.of_set(row[-2]))

    def _masks(self, wanted: SampleFilter) -> Iterator[NDArray[np.bool_] | bool]:
        samples, process = self._samples, self._contents.record("process")

        def among(column: str, values: Collection[int]) -> NDArray[np.bool_]:
            return np.isin(samples[column], np.array([value for value in values if value < 2**63], np.int64))

        def distinct(column: str) -> list[int]:
            return list(np.unique(samples[column]).tolist())

        if wanted.pid is not None:
            yield process.get("pid", 0) in wanted.pid
        if wanted.kind is not None:
            yield among("kind", [SAMPLE_KINDS.index(kind) for kind in wanted.kind])
        if wanted.state is not None:
            yield among("state", [THREAD_STATES.index(state) for state in wanted.state])
        if wanted.thread_id is not None:
            yield among("thread_id", wanted.thread_id)
        if wanted.interpreter_id is not None:
            yield among("interpreter_id", wanted.interpreter_id)
        if wanted.heap is not None:
            yield among("heap", [heap for heap in distinct("heap") if self.heap_name(heap) in wanted.heap])
        if wanted.truncated is not None:
            yield among(
                "stack", [row for row in distinct("stack") if self.truncated(row) == wanted.truncated]
            )
        if wanted.function is not None or wanted.file is not None:
            yield among("stack", [row for row in distinct("stack") if wanted.matches_stack(self.stack(row))])
        if wanted.labels is not None:
            sets = (each for each in distinct("labels") if wanted.matches_labels(self.labels.of_set(each)))
            yield among("labels", list(sets))
        first, too_late = wanted.time_range(process.get("start_ns", 0))
        yield samples["time_ns"] >= first if first < 2**63 else False
        yield samples["time_ns"] < too_late if too_late < 2**63 else True


def _rows(table: Table) -> Iterator[tuple[Any, ...]]:
    """The documented columns, row by row."""
    columns = (table[column] for column in TABLES[table.name])
    return zip(*(values if isinstance(values, list) else values.tolist() for values in columns), strict=True)


def _word(words: tuple[str, ...], number: int) -> str:
    return words[number] if number < len(words) else "unknown"

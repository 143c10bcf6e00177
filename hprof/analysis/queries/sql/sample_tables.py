"""Works out the columns of `samples` and `sites`. Each method gives the column of its name."""

from functools import cached_property, partialmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.allocations.lines import plain_name
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.queries.sql.coding import described, joined, one_each, plain
from hprof.analysis.storage.index import Entry
from hprof.dumpfile.heap_keys import address_of
from hprof.dumpfile.model import Frame, Site
from hprof.dumpfile.schema import SAMPLE_KINDS, THREAD_STATES


class Allocations:
    """What some rows of the file's samples say of when and where they were taken."""

    def __init__(self, analysis: FileAnalysis, rows: NDArray[Any] | slice) -> None:
        self._analysis, self._profile, self._rows = analysis, analysis.profile, rows

    def age(self) -> Entry:
        now_ns = self._analysis.contents.record("process").get("time_ns", 0)
        return plain(np.maximum(now_ns - self._column("time_ns"), 0) / 1e9)

    def line(self) -> Entry:
        location = self._analysis.user_code.location
        return described(self._column("stack"), lambda stack: _place(location(self._profile.stack(stack))))

    def stack(self) -> Entry:
        return described(self._column("stack"), lambda stack: joined(map(_place, self._profile.stack(stack))))

    def labels(self) -> Entry:
        """All the keys, and then all the values."""

        def text(number: int) -> str:
            labels = dict(self._profile.labels.of_set(number))
            return joined([*labels, *labels.values()])

        return described(self._column("labels"), text)

    def _column(self, name: str) -> NDArray[Any]:
        values: NDArray[Any] = self._analysis.contents.table("samples")[name][self._rows]
        return values


class Samples(Allocations):
    """A row for each of the file's samples. Those that pass the profile's filters are shown."""

    def __init__(self, analysis: FileAnalysis, profile: Profile) -> None:
        super().__init__(analysis, slice(None))
        self._filtered = profile

    def shown(self) -> Entry:
        shown = np.zeros(len(self._column("kind")), np.bool_)
        shown[self._filtered.sample_rows()] = True
        return plain(shown)

    def _as_in_file(self, name: str) -> Entry:
        return plain(self._column(name))

    time_ns = partialmethod(_as_in_file, "time_ns")
    thread_id = partialmethod(_as_in_file, "thread_id")
    interpreter_id = partialmethod(_as_in_file, "interpreter_id")
    id = partialmethod(_as_in_file, "id")
    size = partialmethod(_as_in_file, "size")

    def kind(self) -> Entry:
        return self._words("kind", SAMPLE_KINDS)

    def state(self) -> Entry:
        return self._words("state", THREAD_STATES)

    def pid(self) -> Entry:
        return plain(
            np.full_like(self._column("kind"), self._analysis.contents.record("process").get("pid", 0))
        )

    def thread(self) -> Entry:
        names = {each.thread_id: each.name for each in self._profile.threads() if each.name}
        return described(self._column("thread_id"), lambda thread: names.get(thread, ""))

    def heap(self) -> Entry:
        return described(self._column("heap"), self._profile.heap_name)

    def address(self) -> Entry:
        addresses, rows = self._column("address").copy(), np.flatnonzero(self._column("heap"))
        addresses[rows] = [address_of(key) for key in addresses[rows].tolist()]
        return plain(addresses)

    def weight(self) -> Entry:
        return plain(self._profile.weights)

    def bytes(self) -> Entry:
        amounts = self._profile.weights * self._column("size") * self._profile.is_block
        return plain(amounts.clip(0, 2.0**62).round().astype(np.int64))

    def object_id(self) -> Entry:
        if not self._analysis.contents.has_graph:
            return plain(np.zeros_like(self._column("address")))
        return plain(self._analysis.graph.address[self._analysis.blocks.owner])

    def truncated(self) -> Entry:
        stacks, positions = np.unique(self._column("stack"), return_inverse=True)
        return plain(np.array([self._profile.truncated(stack) for stack in stacks], np.bool_)[positions])

    def _words(self, column: str, words: tuple[str, ...]) -> Entry:
        return described(self._column(column), lambda n: words[n] if n < len(words) else "unknown")


class Sites:
    """A row for each of the profile's sites."""

    def __init__(self, analysis: FileAnalysis, profile: Profile) -> None:
        self._user_code, self._profile = analysis.user_code, profile

    def shown(self) -> Entry:
        return plain(np.ones(len(self._sites), np.bool_))

    def line(self) -> Entry:
        return one_each([_place(self._user_code.location(site.stack)) for site in self._sites])

    def stack(self) -> Entry:
        return one_each([joined(map(_place, site.stack)) for site in self._sites])

    def heap(self) -> Entry:
        return one_each([site.heap for site in self._sites])

    def _figure(self, name: str) -> Entry:
        return plain(np.array([min(getattr(site, name), 2**63 - 1) for site in self._sites], np.int64))

    native = partialmethod(_figure, "native")
    live_bytes = partialmethod(_figure, "live_bytes")
    live_error = partialmethod(_figure, "live_error")
    live_count = partialmethod(_figure, "live_count")
    peak_bytes = partialmethod(_figure, "peak_bytes")
    allocated_bytes = partialmethod(_figure, "allocated_bytes")
    allocated_count = partialmethod(_figure, "allocated_count")

    @cached_property
    def _sites(self) -> list[Site]:
        return self._profile.sites()


def _place(frame: Frame | None) -> str:
    if frame is None:
        return ""
    if frame.native:
        return f"{frame.function} in {frame.file}"
    return f"{frame.file}:{frame.line} in {plain_name(frame.function)}"

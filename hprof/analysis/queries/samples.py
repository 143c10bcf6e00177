"""What `Dump.samples()` gives."""

from collections.abc import Iterator, Sequence
from typing import Any, overload

from numpy.typing import NDArray

from hprof.analysis.allocations.profile import Profile
from hprof.dumpfile.model import Sample


class Samples(Sequence[Sample], Iterator[Sample]):
    """Millions may pass, so each is made when it is asked for.

    Programs rely on its being an iterator, so a loop goes on where the last one stopped. Its length and its
    indexes always count from the first sample.
    """

    def __init__(self, profile: Profile, rows: NDArray[Any]) -> None:
        self._profile, self._rows, self._rest = profile, rows, profile.visit(rows)

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> list[Sample]: ...
    def __getitem__(self, index: int | slice) -> Sample | list[Sample]:
        if isinstance(index, slice):
            return list(self._profile.visit(self._rows[index]))
        return next(self._profile.visit(self._rows[index].reshape(1)))

    def __iter__(self) -> "Samples":
        return self

    def __next__(self) -> Sample:
        return next(self._rest)

    def __contains__(self, sample: object) -> bool:
        return any(each == sample for each in self._profile.visit(self._rows))

    def __repr__(self) -> str:
        return f"<{len(self):,} hprof samples>"

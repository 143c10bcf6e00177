"""Numbers the sets of labels, and keeps them few.

There is no lock, which a fork or a signal handler could find taken. Threads that race may give one set
two numbers, or pass a bound by a few. The core's own bound is firm.
"""

from collections.abc import Callable, Mapping

from hprof.labels import thresholds

OTHER = "(other)"


class LabelSets:
    """`add` keeps a set's text and gives its number, or 0 if it has no room."""

    def __init__(self, add: Callable[[bytes], int]) -> None:
        self._add = add
        self._numbers: dict[bytes, int] = {b"": 0}
        self._sets: dict[int, Mapping[str, str]] = {0: {}}
        self._values: dict[str, set[str]] = {}
        self._text_bytes = 0
        self._last_resort = self._number({OTHER: OTHER})

    def number(self, labels: Mapping[str, str]) -> int:
        return self._fitted(dict(map(self._admitted, labels.items())))

    def labels_of(self, number: int) -> Mapping[str, str]:
        return self._sets[number]

    def is_exactly(self, number: int, labels: Mapping[str, object]) -> bool:
        return self._sets[number] == labels

    def merge(self, outer: int, inner: int) -> int:
        return self._fitted({**self._sets[outer], **self._sets[inner]})

    def _admitted(self, label: tuple[str, str]) -> tuple[str, str]:
        key, value = label
        if key not in self._values and len(self._values) >= thresholds.MOST_KEYS:
            return OTHER, OTHER
        values = self._values.setdefault(key, set())
        if len(values) < thresholds.MOST_VALUES:
            values.add(value)
        return label if value in values else (key, OTHER)

    def _fitted(self, labels: dict[str, str]) -> int:
        """The key with the most values gives way first, so that a user's id does not cost the endpoint."""
        while labels and not (number := self._number(labels)):
            if not (own := [key for key, value in labels.items() if value != OTHER]):
                return self._last_resort
            labels[max(own, key=lambda key: len(self._values[key]))] = OTHER
        return number if labels else 0

    def _number(self, labels: dict[str, str]) -> int:
        text = "".join(f"{key}\0{value}\0" for key, value in sorted(labels.items())).encode()
        if text in self._numbers:
            return self._numbers[text]
        if own := sum(value != OTHER for value in labels.values()):
            most_sets, most_bytes = thresholds.ROOM_FOR_ONE if own == 1 else thresholds.ROOM_FOR_SEVERAL
            if len(self._sets) >= most_sets or self._text_bytes + len(text) > most_bytes:
                return 0
        if number := self._add(text):
            self._sets[number], self._numbers[text] = dict(labels), number
            self._text_bytes += len(text)
        return number

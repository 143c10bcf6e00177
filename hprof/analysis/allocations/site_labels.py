"""The labels that a file's samples and sites carry."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Labels, Portions, Site, portions_of

_MOST_KEYS = 64  # of a set, in a damaged file

SiteNumbers = tuple[int, ...]  # a site's stack, native and heap


class LabelBytes(NamedTuple):
    key: str
    value: str
    bytes: int


class FileLabels:
    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    def of_set(self, number: int) -> Labels:
        """Empty for a set that the file does not have."""
        return self._sets.get(number, ())

    def of_sites(self, column: str = "live_bytes") -> dict[SiteNumbers, list[tuple[Labels, int]]]:
        """From the table `site_labels`."""
        table = self._contents.table("site_labels")
        names = "stack", "native", "heap", "labels", column
        return self.by_site(zip(*(table[name].tolist() for name in names), strict=True))

    def by_site(self, rows: Iterable[Sequence[int]]) -> dict[SiteNumbers, list[tuple[Labels, int]]]:
        """A row has a site's numbers, a set's, and bytes."""
        found = defaultdict(list)
        for *site, number, amount in rows:
            found[tuple(site)].append((self.of_set(number), amount))
        return found

    @cached_property
    def _sets(self) -> dict[int, Labels]:
        table = self._contents.table("labels")
        sets: dict[int, dict[str, str]] = defaultdict(dict)
        for number, key, value in zip(table["id"].tolist(), table["key"], table["value"], strict=True):
            if number and len(sets[number]) < _MOST_KEYS:
                sets[number][key] = value
        return {number: tuple(sorted(labels.items())) for number, labels in sets.items()}


def summed_portions(sites: Sequence[Site]) -> Portions:
    """The portions of all these sites as one. Those of a site that was scaled are scaled with it."""
    labelled = (portion for site in sites for portion in _scaled(site))
    return portions_of(labelled, sum(site.live_bytes for site in sites))


def bytes_by_label(sites: Sequence[Site], total: int | None = None) -> list[LabelBytes]:
    """The live bytes under each key and value, most first. With `total`, as shares of that."""
    live = sum(site.live_bytes for site in sites)
    sums: Counter[tuple[str, str]] = Counter()
    for labels, amount in summed_portions(sites):
        sums.update(dict.fromkeys(labels, amount))
    return [
        LabelBytes(*label, amount if total is None else amount * total // live)
        for label, amount in sorted(sums.items(), key=lambda each: (-each[1], each[0]))
    ]


def portions_beyond(site: Site, earlier: Portions, live_bytes: int) -> Portions:
    """Of the `live_bytes` that a site has more than at another time, when it had those portions."""
    return portions_of((Counter(dict(site.labels)) - Counter(dict(earlier))).items(), live_bytes)


def _scaled(site: Site) -> Iterable[tuple[Labels, int]]:
    whole = sum(amount for _, amount in site.labels)
    return ((labels, amount * site.live_bytes // whole) for labels, amount in site.labels)

"""The embedders' heaps of this process. They outlive profilers, and a name keeps its number for good."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

# As `hprof.Heap` describes them.
Edges = Mapping[str, Any] | Iterable[Any]
Objects = Iterable[tuple[int, str, int, Edges]]
Graph = tuple[Mapping[str, Any], Objects]

names = {0: "python"}
# What gives the graph of each heap that is open, by number. It must not keep the embedder alive.
open_heaps: dict[int, Callable[[], Graph]] = {}


def record() -> dict[str, str]:
    return {str(number): name for number, name in dict(names).items()}

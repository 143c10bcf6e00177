"""The names that plugins have given to objects."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class GivenNames:
    """It takes no room until one is given. A later name replaces an earlier one."""

    def __init__(self, node_count: int) -> None:
        self._node_count = node_count
        self._numbers: NDArray[np.uint32] | None = None
        self._number_of = {"": 0}
        self._texts = [""]

    def give(self, nodes: NDArray[Any], text: str) -> None:
        if self._numbers is None:
            self._numbers = np.zeros(self._node_count, np.uint32)
        if text not in self._number_of:
            self._number_of[text] = len(self._texts)
            self._texts.append(text)
        self._numbers[nodes] = self._number_of[text]

    def of(self, node: int) -> str:
        return "" if self._numbers is None else self._texts[self._numbers[node]]

    def count_like(self, node: int, nodes: NDArray[Any]) -> int:
        """How many of `nodes` were given the same name as `node`."""
        return 0 if self._numbers is None else int((self._numbers[nodes] == self._numbers[node]).sum())

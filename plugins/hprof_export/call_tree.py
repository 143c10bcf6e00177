"""Merges stacks into a tree, outermost frame on top."""

from collections.abc import Iterator

import hprof

from .needs import Stack

NO_STACK: Stack = (hprof.Frame("(no stack)", "", 0),)
_MAX_CALLS = 1 << 21


class CallTree:
    """Calls are numbered from 0, which is the root."""

    def __init__(self) -> None:
        self.frames = [hprof.Frame("(root)", "", 0)]
        self._children: list[dict[hprof.Frame, int]] = [{}]

    def add(self, stack: Stack) -> int:
        """The call that is the stack's innermost frame."""
        call = 0
        for frame in reversed(stack or NO_STACK):
            call = self._children[call].setdefault(frame, len(self.frames))
            if call == _MAX_CALLS:
                raise hprof.Error(
                    f"the stacks make a tree of over {_MAX_CALLS:,} calls: use pprof or a filter"
                )
            if call == len(self.frames):
                self.frames.append(frame)
                self._children.append({})
        return call

    def tour(self) -> Iterator[tuple[int | None, bool]]:
        """Each call as it is entered, with whether a sibling came before it, and None as it is left."""
        yield 0, False
        pending = [enumerate(self._children[0].values())]
        while pending:
            position, call = next(pending[-1], (0, None))
            yield call, position > 0
            if call is None:
                pending.pop()
            else:
                pending.append(enumerate(self._children[call].values()))

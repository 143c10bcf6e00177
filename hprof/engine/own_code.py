"""Keeps what hprof and its plugins allocate out of the results.

Entering it in a forked child first tells the engine of the fork, if that is still to be done.
"""

from hprof.native import _core


class _OwnCode:
    def __enter__(self) -> None:
        _core.enter_own_code()

    def __exit__(self, *exception: object) -> None:
        _core.leave_own_code()


own_code = _OwnCode()

"""Opens hprof's files above the descriptor numbers that the program may count on getting."""

import os

try:
    from hprof.native._core import list_aside, open_aside
except ImportError:  # the output folder is also read where nothing can be profiled

    def list_aside(folder: str, /) -> list[str]:
        return os.listdir(folder)

    def open_aside(path: str, flags: int, /) -> int:
        return os.open(path, flags, 0o600)


__all__ = ["list_aside", "open_aside", "read_aside"]


def read_aside(path: str) -> bytes:
    with open(path, "rb", buffering=0, opener=open_aside) as file:
        return file.readall()

"""Gives long arrays their room: in memory while there is enough, and else in a file that has no name.

The kernel can write such a file's pages out and drop them, so the analysis then slows down and does not die.
"""

import mmap
import os
import shutil
import tempfile
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hprof.analysis.storage import index
from hprof.errors import Error
from hprof.system import limits

LEAST_BYTES = 16 << 20  # a shorter array is always in memory
MOST_IN_MEMORY = 1600 << 20  # for all the longer ones together

_in_memory: WeakValueDictionary[int, NDArray[Any]] = WeakValueDictionary()


def zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    size = count * np.dtype(dtype).itemsize
    if size < LEAST_BYTES:
        return np.zeros(count, dtype)
    if is_short_of(size) and (mapped := _mapped_file(size)):
        return np.frombuffer(mapped, dtype)
    values = np.zeros(count, dtype)
    _in_memory[id(values)] = values
    return values


def is_short_of(size: int) -> bool:
    """Half of what is left stays free, for the kernels' scratch space and for other processes."""
    if size + sum(values.nbytes for values in list(_in_memory.values())) > MOST_IN_MEMORY:
        return True
    with suppress(Error, ImportError):
        return (left := limits.headroom()) is not None and size > left / 2
    return False


def _mapped_file(size: int) -> mmap.mmap | None:
    """Its blocks are reserved first: to write to a page that the disk has no room for would be fatal."""
    with suppress(OSError):
        if (folder := index.root()) and hasattr(os, "posix_fallocate"):
            if shutil.disk_usage(folder).free - size < index.LEAST_FREE_BYTES:
                return None
            with tempfile.TemporaryFile(dir=folder) as file:
                os.posix_fallocate(file.fileno(), 0, size)
                return mmap.mmap(file.fileno(), size)
    return None

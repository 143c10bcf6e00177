"""Keeps arrays that were worked out from a large dump, so that the next command need not read it again.

They are in the user's cache folder: a folder for each dump, and a file for each entry. Any of that may be
deleted at any time. An entry that is missing, stale or damaged reads as None, and a failed write is no error.
"""

import hashlib
import mmap
import os
import shutil
import struct
import tempfile
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Final, TypeAlias

import msgpack
import numpy as np
from numpy.typing import NDArray

from hprof.analysis.storage import cores
from hprof.analysis.storage.stamp import Stamp, stamp_of

Entry: TypeAlias = Mapping[str, NDArray[Any]]  # flat arrays of numbers

LEAST_DUMP_BYTES = 4 << 20  # a smaller dump is analysed in about the time that Python takes to start
MOST_BYTES = 4 << 30  # for all dumps together: enough for the whole index of 40 million objects
LEAST_FREE_BYTES = 1 << 30  # the disk may be the one that the next dump is written to
_PAGE: Final = 4096
_START: Final = struct.Struct("<8sII")  # the magic, and the length and the checksum of the header
_MAGIC: Final = b"hpindex1"
_SOURCE: Final = "dump"  # the file that has the dump's path and stamp
_FOLDER_NAMES: Final = "[0-9a-f]" * 32
_SUMMED_AT_ONCE: Final = 32 << 20


class Index:
    """Without a stamp, nothing is kept."""

    def __init__(self, stamp: Stamp | None) -> None:
        self._stamp, self._folder = stamp, None
        self._saving = threading.Lock()  # so that the room which an entry has found is still there
        if stamp and stamp.size >= LEAST_DUMP_BYTES and (folder := root()):
            self._folder = folder / _digest((stamp, _code_version()))

    @property
    def can_keep(self) -> bool:
        return self._folder is not None

    def has(self, name: str) -> bool:
        """Whether there is a file for the entry. It may yet turn out to be damaged."""
        return self._folder is not None and os.path.exists(self._folder / name)

    def load(self, name: str, is_checked: bool = True) -> Entry | None:
        """Its arrays are read-only, and mapped from the file."""
        if self._folder is None:
            return None
        try:
            with open(self._folder / name, "rb") as file:
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            entry = _decode(data, self._label(name), is_checked)
        except (OSError, ValueError, TypeError, struct.error):
            return None
        with suppress(OSError):
            os.utime(self._folder)  # those that were used last are deleted last
        return entry

    def save(self, name: str, entry: Entry) -> None:
        folder, stamp = self._folder, self._stamp
        if folder is None or stamp is None or stamp_of(stamp.path) != stamp:
            return
        with self._saving, suppress(OSError):
            if _make_room(folder, sum(values.nbytes + 2 * _PAGE for values in entry.values())):
                folder.mkdir(0o700, exist_ok=True)
                if not (folder / _SOURCE).exists():
                    _write(folder / _SOURCE, iter([_describe(stamp)]))
                _write(folder / name, _encode(entry, self._label(name)))

    def _label(self, name: str) -> str:
        return f"{self._folder and self._folder.name}/{name}"


def variant(name: str, of: object) -> str:
    """The name of an entry that depends on more than the dump."""
    return f"{name}.{_digest(of)}"


def root() -> Path | None:
    """The folder of all indexes. None unless it is the user's own, and closed to others."""
    home = os.environ.get("XDG_CACHE_HOME", "")
    folder = Path(home if os.path.isabs(home) else os.path.expanduser("~/.cache"), "hprof", "index")
    with suppress(OSError):
        if folder.is_absolute() and hasattr(os, "geteuid"):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            facts = folder.stat()
            return folder if facts.st_uid == os.geteuid() and not facts.st_mode & 0o022 else None
    return None


@cache
def _code_version() -> str:
    """Another build of hprof may work out other arrays, even under the same version number."""
    package = Path(__file__).parents[2]
    files = [
        each
        for part in ("analysis/**/*.py", "dumpfile/*.py", "native/_graph*")
        for each in package.glob(part)
    ]
    return _digest(sorted((str(each), each.stat().st_size, each.stat().st_mtime_ns) for each in files))


def _digest(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=16).hexdigest()


def _encode(entry: Entry, label: str) -> Iterator[bytes | memoryview]:
    """A header, and then each array at the start of a page."""
    arrays = {name: np.ascontiguousarray(values) for name, values in entry.items()}
    parts = [(name, values.dtype.str, len(values), _checksum(values)) for name, values in arrays.items()]
    header = msgpack.packb([label, parts])
    yield _START.pack(_MAGIC, len(header), zlib.crc32(header)) + header
    written = _START.size + len(header)
    for values in arrays.values():
        yield bytes(-written % _PAGE)
        yield values.view(np.uint8).data
        written = values.nbytes


def _decode(data: mmap.mmap, label: str, is_checked: bool) -> Entry:
    magic, length, checksum = _START.unpack_from(data)
    header, offset = data[_START.size : _START.size + length], _START.size + length
    if magic != _MAGIC or zlib.crc32(header) != checksum:
        raise ValueError("its header is damaged")
    own_label, parts = msgpack.unpackb(header)
    entry = {}
    for name, dtype, count, checksum in parts:
        offset += -offset % _PAGE
        entry[name] = values = np.frombuffer(data, dtype, count, offset)
        offset += values.nbytes
        if own_label != label or (is_checked and _checksum(values, cores.count()) != checksum):
            raise ValueError("it is damaged, or is another entry")
    return entry


def _checksum(values: NDArray[Any], threads: int = 1) -> int:
    """A CRC of the sum of each page: several times as fast as a CRC of the bytes."""
    data = values.view(np.uint8)
    whole = len(data) - len(data) % _PAGE
    parts = np.array_split(data[:whole].view(np.uint64).reshape(-1, _PAGE // 8), whole // _SUMMED_AT_ONCE + 1)
    sums = cores.each(lambda pages: pages.sum(axis=1).tobytes(), parts, threads)
    return zlib.crc32(data[whole:].tobytes(), zlib.crc32(b"".join(sums)))


def _write(path: Path, pieces: Iterator[bytes | memoryview]) -> None:
    """A file is replaced and never changed, since another process may have mapped it. Its mode is 0600."""
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with open(descriptor, "wb") as file:
            file.writelines(pieces)
        os.replace(partial, path)
    except BaseException:
        os.unlink(partial)
        raise


def _describe(stamp: Stamp) -> bytes:
    return stamp.state.encode() + b" " + os.fsencode(stamp.path)


def _make_room(own: Path, wanted: int) -> bool:
    """Delete the indexes of dumps that are gone or changed, and then the oldest, until so much more fits."""
    sizes = {}
    for folder in own.parent.glob(_FOLDER_NAMES):
        with suppress(OSError):  # another process may be deleting it
            if folder == own or not _is_orphan(folder):
                sizes[folder.stat().st_mtime_ns, folder] = sum(
                    each.stat().st_size for each in folder.iterdir()
                )
            else:
                shutil.rmtree(folder)
    lacking = wanted - min(
        MOST_BYTES - sum(sizes.values()), shutil.disk_usage(own.parent).free - LEAST_FREE_BYTES
    )
    others = sorted(key for key in sizes if key[1] != own)
    if lacking > sum(sizes[key] for key in others):
        return False
    for key in others:
        if lacking > 0:
            shutil.rmtree(key[1], ignore_errors=True)
            lacking -= sizes[key]
    return True


def _is_orphan(folder: Path) -> bool:
    try:
        source = (folder / _SOURCE).read_bytes()
    except FileNotFoundError:  # another process may just have made the folder
        return False
    stamp = stamp_of(os.fsdecode(source.partition(b" ")[2]))
    return stamp is None or _describe(stamp) != source

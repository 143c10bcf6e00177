"""Reads a dump with the help of its index."""

import os

from hprof.analysis.storage.index import Entry, Index
from hprof.analysis.storage.kept import Kept
from hprof.analysis.storage.stamp import stamp_of
from hprof.dumpfile import read
from hprof.dumpfile.contents import Contents, Progress
from hprof.dumpfile.schema import LARGE_TABLES


def open_dump(path: str | os.PathLike[str], progress: Progress | None) -> tuple[Contents, Kept]:
    """A large dump's objects and references are checked once. After that, the index says where they are."""
    stamp = stamp_of(path)
    if stamp is None or stamp.size < read.LARGE_FILE_BYTES:
        return read.read(path, progress), Kept()
    index = Index(stamp)
    layouts: dict[str, Entry] = {
        name: layout for name in LARGE_TABLES if (layout := index.load(f"layout.{name}")) is not None
    }
    is_known = len(layouts) == len(LARGE_TABLES)
    contents = read.read(path, progress, layouts=layouts if is_known else None)
    if stamp_of(path) != stamp:  # so the index may be of another file than the one that was read
        return read.read(path, progress) if is_known else contents, Kept()
    for table in map(contents.table, () if is_known else LARGE_TABLES):
        if table.file:
            index.save(f"layout.{table.name}", table.layout())
    return contents, Kept(index)

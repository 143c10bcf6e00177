"""What `hprof_exporters` returns."""

from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

if TYPE_CHECKING:
    import hprof


class Exporter(NamedTuple):
    """A file format for `hprof export --format NAME` and `hprof.snapshot(..., format=NAME)`.

    `extension` ends that format's file names, dot included. `write(dump, stream)` streams the file,
    and raises `hprof.Error` if the dump lacks what the format needs. It is never called in a profiled
    process, but the plugin is imported there: import what is heavy inside `write`.
    """

    name: str
    extension: str
    write: Callable[["hprof.Dump", BinaryIO], None]

"""The mount table, as this process sees it."""

import os
import re
from typing import NamedTuple

from hprof.system.descriptors import read_aside

_MEMORY_BACKED = ("tmpfs", "ramfs", "devtmpfs", "rootfs")


class Mount(NamedTuple):
    """`root` is the folder of the file system that appears at `point`."""

    root: str
    point: str
    kind: str
    options: str

    @property
    def is_in_memory(self) -> bool:
        return self.kind in _MEMORY_BACKED


def read_mounts(proc: str = "/proc/self") -> list[Mount]:
    """List the mounts, later ones covering earlier ones. Empty where /proc is not mounted."""
    try:
        lines = os.fsdecode(read_aside(f"{proc}/mountinfo")).split("\n")
    except OSError:
        return []
    mounts = []
    for line in lines:
        before, _, after = line.partition(" - ")
        place, source = before.split(" "), after.split(" ")
        if len(place) >= 5 and len(source) >= 3:
            mounts.append(Mount(_unescape(place[3]), _unescape(place[4]), source[0], source[2]))
    return mounts


def mount_of(path: str, mounts: list[Mount]) -> Mount | None:
    """Find the mount that holds `path`, or would hold it once it is made."""
    path = os.path.realpath(path)
    found = None
    for mount in mounts:
        if is_within(path, mount.point) and (found is None or len(mount.point) >= len(found.point)):
            found = mount
    return found


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field) if "\\" in field else field

"""Finds a service somewhere else for its dumps, if `output_dir` names a folder that can't be written."""

import contextlib
import errno
import os
import stat

from hprof.config.core import OUTPUT_DIR
from hprof.system.output_folder import absolute_path, current_folder

FOLDER_VARIABLE = "_HPROF_FOLDER"


def base_folder() -> str:
    """What a relative `output_dir` is relative to: the current folder when the run began."""
    return os.environ.get(FOLDER_VARIABLE) or current_folder()


def why_unusable(folder: str) -> str | None:
    """Without making the folder, which waits for the first file."""
    try:
        os.stat(os.path.join(folder, ""))
    except FileNotFoundError as error:
        return error.strerror if os.path.islink(folder) else why_unusable(os.path.dirname(folder))
    except OSError as error:
        return error.strerror
    if os.statvfs(folder).f_flag & os.ST_RDONLY:
        return os.strerror(errno.EROFS)
    # /proc and /sys take no files, whatever their modes say.
    is_writable = os.access(folder, os.W_OK | os.X_OK, effective_ids=True)
    return (
        None if is_writable and folder.split(os.sep)[1] not in ("proc", "sys") else os.strerror(errno.EACCES)
    )


def substitute(base: str) -> str | None:
    """The default folder, or else a temporary one of this user's own: a service often runs in `/`."""
    if not why_unusable(folder := absolute_path(base, str(OUTPUT_DIR.default))):
        return folder
    folder = absolute_path(base, f"{os.environ.get('TMPDIR') or '/tmp'}/{OUTPUT_DIR.default}-{os.geteuid()}")
    with contextlib.suppress(OSError):
        os.mkdir(folder, 0o700)
    with contextlib.suppress(OSError):
        if stat.S_ISDIR((status := os.lstat(folder)).st_mode) and status.st_uid == os.geteuid():
            return folder
    return None
